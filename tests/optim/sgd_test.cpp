#include <cmath>

#include <fedengine/engine/autograd.hpp>
#include <fedengine/engine/ops.hpp>
#include <fedengine/engine/replay.hpp>
#include <fedengine/nn/linear.hpp>
#include <fedengine/nn/models.hpp>
#include <fedengine/optim/sgd.hpp>
#include <fedengine/tests/support/catch.hpp>
#include <fedengine/tests/support/fixtures.hpp>
#include <fedengine/tests/support/spy_backend.hpp>
#include <fedengine/tests/support/tensors.hpp>

namespace fedengine::testing {
namespace {

using optim::Sgd;
using optim::SgdOptions;

constexpr SgdOptions plain{.lr = 0.05F};
constexpr SgdOptions everything{.lr = 0.05F, .momentum = 0.9F, .weight_decay = 0.1F, .clip = 3};

// The small LeNet that PyTorch trained, and its three batches of four images.
struct LeNet {
  explicit LeNet(Device device = {}, Index clients = 1) {
    parameters.load(from_pytorch("lenet/start/"));
    parameters.move_to(device, clients);
    images = from_pytorch("lenet/").at("images").to(device);
    labels = from_pytorch("lenet/").at("labels").to(device);
  }

  // Each client's loss, on one batch each from `first` on.
  Tensor loss(Index first) const {
    const Index clients = parameters.clients();
    const Tensor logits = (*model)(images.narrow(0, first, clients).reshape({-1, 1, 20, 24}));
    const Tensor rows = cross_entropy_rows(logits, labels.narrow(0, first, clients).reshape({-1}));
    return mean(rows.reshape({clients, -1}), 1);
  }

  std::unique_ptr<nn::Network> model =
      nn::make_architecture("lenet", {1, 20, 24}, 5).build({3, 4, 10, 8});
  Parameters& parameters = model->parameters();
  Tensor images, labels;
};

void take_step(Sgd& sgd, const Tensor& loss, bool minimize) {
  if (minimize) {
    sgd.minimize(loss);
  } else {
    sgd.zero_grad();
    loss.backward();
    sgd.step();
  }
}

TEST_CASE("ten steps of SGD follow PyTorch's") {
  const bool minimize = GENERATE(false, true);
  for (const auto& [name, options] :
       std::map<std::string, SgdOptions>{{"plain", plain},
                                         {"decay", {.lr = 0.05F, .weight_decay = 0.1F}},
                                         {"momentum", {.lr = 0.05F, .momentum = 0.9F}},
                                         {"clip", {.lr = 0.05F, .clip = 3}},
                                         {"all", everything}}) {
    INFO(name << (minimize ? " by minimize" : " by backward and step"));
    const LeNet net;
    Sgd sgd(net.parameters, options);
    Floats losses;
    for (Index step = 0; step < 10; ++step) {
      const Tensor loss = net.loss(step % 3);
      losses.push_back(loss.item());
      take_step(sgd, loss, minimize);
    }
    CHECK(difference(Tensor::from(losses, {10}), from_pytorch("lenet/").at("losses." + name)) <
          1e-5);
    const Layout& layout = net.parameters.layout();
    CHECK(difference(net.parameters.values(), layout.pack(from_pytorch("lenet/" + name + "/"))) <
          1e-5);
    // The padding is still exactly zero.
    CHECK(difference(net.parameters.values(), layout.pack(net.parameters.state())) == 0);
  }
}

TEST_CASE("a cohort trains as its clients would alone, each at its own rate") {
  SgdOptions options = GENERATE(as<SgdOptions>(), plain, everything);
  const Floats rates{0.05F, 0.02F, 0.1F};
  const LeNet cohort({}, 3);
  Sgd sgd(cohort.parameters, options);
  sgd.rates().copy_from(Tensor::from(rates, {3}));
  for (const Index clients : {3, 3, 2, 1}) {
    cohort.parameters.set_clients(clients);
    sgd.minimize(cohort.loss(0));
  }
  for (Index client = 0; client < 3; ++client) {
    const LeNet alone;
    options.lr = rates[client];
    Sgd own(alone.parameters, options);
    for (Index step = 0; step < 4 - client; ++step) take_step(own, alone.loss(client), false);
    CHECK(difference(cohort.parameters.values().narrow(0, client, 1), alone.parameters.values()) <
          1e-5);
  }
}

TEST_CASE("a warm step allocates and transfers nothing, and can be replayed") {
  const SgdOptions options = GENERATE(as<SgdOptions>(), plain, everything);
  const auto train = [&](bool replay) {
    SpyBackend& spy = SpyBackend::make(false);
    const LeNet net(spy.device, 2);
    Sgd sgd(net.parameters, options);
    Replayer replayer(spy.device, replay);
    const auto step = [&] { replayer.run(0, [&] { sgd.minimize(net.loss(0)); }); };
    step();
    spy.allocations = spy.transfers = 0;
    spy.launched.clear();
    for (const float lr : {0.02F, 0.07F}) {
      sgd.set_lr(lr);
      step();
    }
    CHECK(spy.allocations == 0);
    CHECK(spy.transfers == 0);
    CHECK((spy.launched.size() == 2) == replay);
    return net.parameters.values();
  };
  CHECK(difference(train(true), train(false)) == 0);
}

struct Weights {
  Index n = 4;
  Parameter first{noise({n, n}, 1) / std::sqrt(static_cast<float>(n))};
  Parameter second{noise({n, n}, 2) / std::sqrt(static_cast<float>(n))};
  Parameter bias{noise({n}, 3)};
  Parameter grouped{noise({3, n, n}, 4) / std::sqrt(static_cast<float>(n))};
  Parameters parameters{
      {{"first", first}, {"second", second}, {"bias", bias}, {"grouped", grouped}}};
  Tensor early_view = second.tensor().detach();
};

// Layers this wide, on three rows, keep no gradient even under clipping and decay.
constexpr Index wide = 64;
constexpr SgdOptions clipped{.lr = 0.05F, .weight_decay = 0.1F, .clip = 0.05F};

// `rest` continues the model after its first layer.
void check_minimize(const char* name, bool second_is_fused,
                    const std::function<Tensor(const Weights&, const Tensor&)>& rest) {
  const auto train = [&](const SgdOptions& options, bool minimize) {
    Weights weights{wide};
    Sgd sgd(weights.parameters, options);
    for (int step = 0; step < 3; ++step) {
      const Tensor y = rest(weights, linear(noise({3, wide}, 5), weights.first, weights.bias));
      take_step(sgd, mean(y * y), minimize);
    }
    const Tensor& watched = options.clip == 0 ? weights.second : weights.first;
    const bool fused = minimize && (second_is_fused || options.clip > 0);
    CHECK(watched.grad().defined() != fused);
    return weights.parameters.values();
  };
  for (const SgdOptions& options : {plain, clipped}) {
    INFO(name << ", with a clip of " << options.clip);
    CHECK(difference(train(options, true), train(options, false)) < 1e-6);
  }
}

TEST_CASE("minimize fuses a weight's step only where that changes nothing") {
  using W = const Weights&;
  using X = const Tensor&;
  check_minimize("used once", true, [](W w, X x) { return linear(x, w.second, {}, true); });
  check_minimize("a shared bias", true, [](W w, X x) { return linear(x, w.second, w.bias); });
  check_minimize("used twice", false,
                 [](W w, X x) { return linear(linear(x, w.second), w.second); });
  check_minimize("also in a penalty", false,
                 [](W w, X x) { return linear(x, w.second) + sum_of_squares(w.second, 0); });
  check_minimize("transposed", false,
                 [](W w, X x) { return linear(x, w.second.tensor().transpose(0, 1)); });
  check_minimize("also read through detach", false,
                 [](W w, X x) { return linear(linear(x, w.second.tensor().detach()), w.second); });
  check_minimize("also read through a view from before the optimiser", false,
                 [](W w, X x) { return linear(linear(x, w.early_view), w.second); });
  check_minimize("also read through the flat buffer", false, [](W w, X x) {
    return linear(matmul(x, w.parameters.state().at("second")), w.second);
  });
  check_minimize("also read by a user's backward function", false, [](W w, X x) {
    const Tensor weight = w.second.tensor().detach();
    const Tensor y = record("mine", linear(x.detach(), weight), {&x},
                            [=](X dy, const Inputs& inputs) { inputs.add(0, matmul(dy, weight)); });
    return linear(y, w.second);
  });
  check_minimize("a leading axis that is not of clients", true,
                 [](W w, X x) { return linear(linear(x, w.grouped), w.second); });
}

TEST_CASE("a frozen weight on the tape does not stop the others from stepping early") {
  const Index clients = GENERATE(1, 3);
  const bool peeks = GENERATE(false, true);
  const auto train = [&](bool minimize) {
    Weights w{wide};
    w.parameters.move_to({}, clients);
    w.parameters.freeze({"second"});
    const Tensor last_client = w.parameters.values().select(0, clients - 1).narrow(0, 0, wide);
    Sgd sgd(w.parameters, plain);
    const Tensor x = linear(noise({6, wide}, 5).with_grad(), w.second);
    const Tensor y = linear(linear(peeks ? x * last_client : x, w.first, w.bias), w.second);
    take_step(sgd, mean(y * y), minimize);
    CHECK(w.first.tensor().grad().defined() == (peeks || !minimize));
    if (!peeks) CHECK(w.bias.tensor().grad().defined() == !minimize);
    return w.parameters.values();
  };
  CHECK(difference(train(true), train(false)) < 1e-6);
}

TEST_CASE("a replayed cohort that keeps no gradients is clipped and pulled client by client") {
  const auto train = [](bool minimize) {
    const Device device = SpyBackend::make(false).device;
    Weights w{wide};
    w.parameters.move_to(device, 3);
    w.parameters.set_clients(2);
    Sgd sgd(w.parameters, {.lr = 0, .weight_decay = 0.1F, .clip = 5});
    sgd.pull({-w.parameters.values(), Tensor::from({0.5F, 2, 1}, {3}, device)});
    sgd.rates().copy_from(Tensor::from({0.05F, 0.02F, 1}, {3}));
    // Only the second client's gradient is large enough to be clipped.
    const Tensor x = noise({6, wide}, 5, device);
    const Tensor emphasis = Tensor::from({1, 1000}, {2}, device);
    Replayer replayer(device, minimize);
    for (int step = 0; step < 3; ++step) {
      replayer.run(0, [&] {
        const Tensor y = linear(linear(x, w.first, w.bias, true), w.second);
        take_step(sgd, emphasis * mean((y * y).reshape({2, -1}), 1), minimize);
      });
    }
    CHECK(w.first.tensor().grad().defined() == !minimize);
    return w.parameters.values();
  };
  CHECK(difference(train(true), train(false)) < 1e-6);
}

TEST_CASE("backward yields gradients after minimize, even one that failed") {
  Weights weights;
  Sgd sgd(weights.parameters, plain);
  const auto loss = [&] { return sum(linear(counting({4}), weights.first)); };
  const Tensor used = loss();
  sgd.minimize(used);
  if (GENERATE(false, true)) CHECK_REFUSED(sgd.minimize(used), "already freed");

  const Tensor before = weights.parameters.values().clone();
  loss().backward();
  CHECK(difference(weights.first.tensor().grad(), counting({4}).expand({4, 4})) == 0);
  CHECK(difference(weights.parameters.values(), before) == 0);
}

TEST_CASE("frozen and unused parameters neither move nor count toward the clipped norm") {
  Weights weights;
  Sgd sgd(weights.parameters, {.lr = 1, .momentum = 0.5F, .weight_decay = 0.5F, .clip = 1});
  const auto loss = [&] {
    return sum(weights.first) + sum(weights.second) + 1.5F * sum(weights.bias);
  };
  // These leave stale gradients in the buffer.
  (loss() + sum(weights.grouped)).backward();
  weights.parameters.freeze({"second"});
  sgd.minimize(loss());

  // The norm is sqrt(16 * 1 + 4 * 1.5^2) = 5.
  const Weights start;
  CHECK(difference(weights.first, 0.5F * start.first.tensor() - 0.2F) < 1e-6);
  CHECK(difference(weights.bias, 0.5F * start.bias.tensor() - 0.3F) < 1e-6);
  CHECK(difference(weights.second, start.second) == 0);
  CHECK(difference(weights.grouped, start.grouped) == 0);
}

TEST_CASE("reset forgets momentum") {
  const Parameter w(Tensor::zeros({}));
  Parameters parameters({{"w", w}});
  Sgd sgd(parameters, {.lr = 1, .momentum = 0.5F});
  sgd.minimize(2 * w.tensor());
  sgd.minimize(2 * w.tensor());
  CHECK(w.tensor().item() == -5);
  sgd.reset();
  sgd.set_lr(0.5F);
  sgd.minimize(2 * w.tensor());
  CHECK(w.tensor().item() == -6);
}

TEST_CASE("a proximal term is that term of the loss, and is not clipped") {
  const Parameter w(Tensor::full({1}, 3));
  Parameters parameters({{"w", w}});
  parameters.move_to({}, 2);
  const optim::Proximal pull{parameters.values() * counting({2, 1}) * 2, Tensor::from({1, 2}, {2})};
  Sgd sgd(parameters, {.lr = 0.25F, .weight_decay = 1, .clip = 4});
  sgd.pull(pull);
  sgd.minimize(100 * w.tensor());
  const Floats wanted{3 - (4 + 1 * (3 - 0) + 3) / 4.0F, 3 - (4 + 2 * (3 - 6) + 3) / 4.0F};
  CHECK(difference(w, Tensor::from(wanted, {2, 1})) < 1e-6);
}

TEST_CASE("an optimiser refuses what would silently train wrongly") {
  nn::Linear layer(2, 1);
  const Tensor too_early = layer(counting({2}));
  Sgd sgd(layer.parameters());
  CHECK_REFUSED(sgd.minimize(too_early), "before the optimiser was made");

  CHECK_REFUSED(Sgd(layer.parameters(), {.lr = -1}), "learning rate");
  CHECK_REFUSED(Sgd(layer.parameters(), {.momentum = NAN}), "momentum");
  CHECK_REFUSED(Sgd(layer.parameters(), {.weight_decay = INFINITY}), "weight decay");
  CHECK_REFUSED(Sgd(layer.parameters(), {.clip = -1}), "clip");

  if (GENERATE(false, true)) {
    layer.parameters().move_to({}, 2);
  } else {
    const Parameters other(layer.named_parameters());
  }
  CHECK_REFUSED(sgd.step(), "make a new optimiser");
}

}  // namespace
}  // namespace fedengine::testing
