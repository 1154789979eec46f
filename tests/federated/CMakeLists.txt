fedengine_test(federated fedengine::fedengine)
