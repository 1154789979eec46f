fedengine_test(nn fedengine::nn)
