fedengine_library(conformance *.cpp)
target_link_libraries(fedengine_conformance PUBLIC fedengine::engine PRIVATE fmt::fmt)
# Plain loops gain nothing from more, and the cases' closures are slow to optimise.
target_compile_options(fedengine_conformance PRIVATE -O1)
