fedengine_library(nn *.cpp models/*.cpp)
target_link_libraries(fedengine_nn PUBLIC fedengine::engine PRIVATE fmt::fmt)
