fedengine_library(optim *.cpp)
target_link_libraries(fedengine_optim PUBLIC fedengine::engine PRIVATE fmt::fmt)
