fedengine_test(nn fedengine::nn fedengine::optim)
