// A client on a device, in C: it takes the server's model, trains it on its own samples, and leaves
// the result for the server. `experiment` writes a model to try it on: client circle.safetensors

#include <stdio.h>
#include <stdlib.h>

#include <fedengine/fedengine.h>

#define COUNT 1000

static void check(fedengine_status status) {
  if (status == FEDENGINE_OK) return;
  fprintf(stderr, "%s\n", fedengine_error());
  exit(1);
}

int main(int argc, char** argv) {
  const fedengine_spec fresh = {.model = "mlp:32", .sample_shape = {2}, .classes = 2};
  fedengine_model* model = NULL;
  check(argc > 1 ? fedengine_model_load(argv[1], 0, NULL, &model)
                 : fedengine_model_create(&fresh, NULL, &model));

  // Is a point inside the unit circle?
  float points[COUNT][2];
  int32_t inside[COUNT];
  for (int i = 0; i < COUNT; ++i) {
    const float x = points[i][0] = 2.5F * (float)rand() / (float)RAND_MAX - 1.25F;
    const float y = points[i][1] = 2.5F * (float)rand() / (float)RAND_MAX - 1.25F;
    inside[i] = x * x + y * y < 1;
  }
  fedengine_samples* samples = NULL;
  check(fedengine_samples_create(model, points, sizeof points, inside, COUNT, &samples));

  fedengine_training training = fedengine_default_training();
  training.epochs = 10;
  training.lr = 0.05;
  fedengine_score before, after;
  check(fedengine_evaluate(model, samples, &before));
  check(fedengine_train(model, samples, &training, NULL));
  check(fedengine_evaluate(model, samples, &after));
  printf("before: accuracy %.3f\nafter: accuracy %.3f\n", before.accuracy, after.accuracy);

  check(fedengine_model_save(model, "update.safetensors"));
  fedengine_samples_free(samples);
  fedengine_model_free(model);
}
