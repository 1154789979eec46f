// A federated experiment on arrays in memory, stopped as soon as the model is good enough.

#include <iostream>
#include <vector>

#include <fedengine/federated/api/run.hpp>

using namespace fedengine;

int main() try {
  // Is a point inside the unit circle? Each of four sites sees only its own quadrant.
  constexpr Index count = 4000;
  std::vector<float> points;
  std::vector<int> inside, sites;
  Random random(1);
  for (Index i = 0; i < count; ++i) {
    const float x = random.uniform(-1.25F, 1.25F), y = random.uniform(-1.25F, 1.25F);
    points.insert(points.end(), {x, y});
    inside.push_back(x * x + y * y < 1 ? 1 : 0);
    sites.push_back((x < 0 ? 0 : 1) + (y < 0 ? 0 : 2));
  }
  const datasets::Dataset data =
      datasets::from_arrays({.inputs = {points, {count, 2}}, .labels = inside, .clients = sites});

  federated::Experiment experiment({.algorithm = "scaffold", .rounds = 100, .lr = 0.05},
                                   federated::make_task(data, {.model = "mlp:32"}));
  federated::run(experiment, [](const federated::RoundMetrics& round) {
    std::cout << "round " << round.round << ": accuracy " << *round.test_accuracy << '\n';
    return round.test_accuracy < 0.95;
  });
  save_safetensors("circle.safetensors", federated::model_file(experiment));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
