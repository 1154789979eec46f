fedengine_test(federated fedengine::federated)
