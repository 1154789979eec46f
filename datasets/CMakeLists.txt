fedengine_library(datasets *.cpp)
target_link_libraries(fedengine_datasets PUBLIC fedengine::engine PRIVATE fmt::fmt)
