fedengine_library(nn *.cpp)
target_link_libraries(fedengine_nn PUBLIC fedengine::engine PRIVATE fmt::fmt)
