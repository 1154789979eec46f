fedengine_test(optim fedengine::optim fedengine::nn)
