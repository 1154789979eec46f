fedengine_test(engine fedengine::engine)
