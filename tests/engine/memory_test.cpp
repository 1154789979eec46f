#include <thread>

#include <fedengine/engine/map.hpp>
#include <fedengine/engine/ops.hpp>
#include <fedengine/engine/parameters.hpp>
#include <fedengine/engine/replay.hpp>
#include <fedengine/kernels/arithmetic.hpp>
#include <fedengine/tests/support/catch.hpp>
#include <fedengine/tests/support/spy_backend.hpp>
#include <fedengine/tests/support/tensors.hpp>

namespace fedengine::testing {
namespace {

TEST_CASE("a pool reuses blocks, wastes under a quarter of each, and releases them at its end") {
  SpyBackend& spy = SpyBackend::make(true);
  for (const std::size_t bytes : {256, 257, 320, 321, 511, 512, 513, 1000, 65'537, 3'000'000}) {
    MemoryPool pool(spy.device);
    void* block = pool.take(bytes);
    CHECK(pool.bytes_in_use() == bytes);
    const std::size_t size = spy.blocks.at(block);
    CHECK(size >= bytes);
    CHECK(size < bytes + bytes / 4);
    CHECK(reinterpret_cast<std::uintptr_t>(block) % 64 == 0);
    pool.give_back(block, bytes);
    CHECK(pool.take(size) == block);
    pool.give_back(block, size);
    CHECK(pool.bytes_in_use() == 0);
  }
  CHECK(spy.allocations == 10);
  CHECK(spy.blocks.empty());
}

TEST_CASE("when memory runs out, a pool gives up its cache unless it is pinned") {
  SpyBackend& spy = SpyBackend::make(false);
  spy.memory_left = 5000;
  const bool pinned = GENERATE(false, true);
  MemoryPool pool(spy.device, pinned);
  pool.give_back(pool.take(4096), 4096);
  if (!pinned) pool.give_back(pool.take(2048), 2048);
  CHECK_THROWS_WITH(pool.take(pinned ? 2048 : 8192), ContainsSubstring("out of memory on the spy"));
  CHECK(spy.blocks.size() == (pinned ? 1 : 0));
  CHECK(pool.bytes_in_use() == 0);
}

TEST_CASE("on the host, large blocks that have gone out of use do not pile up") {
  SpyBackend& spy = SpyBackend::make(true);
  MemoryPool pool(spy.device);
  const auto use = [&](std::size_t bytes) { pool.give_back(pool.take(bytes), bytes); };
  use(2 << 20);
  use(3 << 20);
  CHECK(spy.blocks.size() == 2);
  for (int i = 0; i < 10'000; ++i) use(3 << 20);
  use(4 << 20);
  CHECK(spy.blocks.size() == 2);
}

TEST_CASE("a tensor may outlive the thread that made it") {
  SpyBackend& spy = SpyBackend::make(true);
  Tensor x;
  std::thread([&] { x = counting({3}, spy.device) + 1; }).join();
  CHECK(x.to_vector() == Floats{1, 2, 3});
  x = {};
  CHECK(spy.blocks.empty());
}

TEST_CASE("tensors move between devices with their layout, and ops do not mix devices") {
  const Device first = SpyBackend::make(false).device;
  const Device second = SpyBackend::make(false).device;
  const Tensor x = counting({2, 3, 4}).transpose(0, 2).narrow(1, 1, 2);
  const Tensor moved = x.to(first).to(second);
  CHECK(moved.device() == second);
  CHECK(moved.strides() == Shape{1, 4, 8});
  CHECK(moved.to(Device::cpu()).to_vector() == x.to_vector());
  CHECK(moved.to(second).data() == moved.data());
  moved.copy_from(counting({2}).expand({2, 2}));
  CHECK(moved.select(0, 3).to_vector() == Floats{0, 1, 0, 1});
  CHECK_REFUSED(x + moved, "add: got tensors on both");
  CHECK_REFUSED(linear(x, moved), "linear: got tensors on both");
}

TEST_CASE("a replayer records each key once, and replays read the tensors as they are now") {
  const bool host = GENERATE(false, true);
  const bool wanted = GENERATE(false, true);
  const Device device = SpyBackend::make(host).device;
  Replayer replayer(device, wanted);
  CHECK(replayer.records() == wanted);

  const Tensor total = Tensor::zeros({2}, device);
  const Tensor x = Tensor::empty({2}, device);
  int calls = 0;
  const auto add = [&](Index width, float value) {
    x.fill(value);
    replayer.run(width, [&] {
      ++calls;
      total.narrow(0, 0, width).copy_from((total + x * x).narrow(0, 0, width));
    });
  };
  add(2, 1);
  add(1, 2);
  // These would be given the steps' temporaries, were those not set aside.
  const std::array bystanders{Tensor::zeros({2}, device), Tensor::zeros({2}, device)};
  for (int i = 0; i < 4; ++i) add(2, 3);
  add(1, 4);
  CHECK(total.to_vector() == Floats{57, 37});
  CHECK(calls == (replayer.records() ? 4 : 7));
  for (const Tensor& bystander : bystanders) CHECK(bystander.to_vector() == Floats{0, 0});

  calls = 0;
  replayer.clear();
  add(2, 1);
  CHECK(calls == (replayer.records() ? 2 : 1));
  CHECK(total.to_vector() == Floats{58, 38});
}

TEST_CASE("the CPU records kernels without running them, but not a transfer") {
  const Tensor x = Tensor::zeros({3});
  kernels::Backend& cpu = Device::cpu().backend();
  const auto recording = cpu.record([&] { map(kernels::Affine{2, 1}, x, x); });
  CHECK(x.to_vector() == Floats{0, 0, 0});
  for (int i = 0; i < 3; ++i) recording->replay();
  CHECK(x.to_vector() == Floats{7, 7, 7});

  CHECK(cpu.record([&] { x.to_vector(); }) == nullptr);
  CHECK_THROWS_WITH(cpu.record([] { throw std::runtime_error("mine"); }), "mine");
  x.fill(1);
  CHECK(x.to_vector() == Floats{1, 1, 1});
}

TEST_CASE("a replayer refuses a step that keeps a tensor, and survives one that throws") {
  const Device device = SpyBackend::make(false).device;
  const MemoryPool* ordinary = MemoryPool::current(device).get();
  Replayer replayer(device, true);
  Tensor kept;
  CHECK_THROWS_WITH(replayer.run(0, [&] { kept = Tensor::zeros({1}, device); }),
                    ContainsSubstring("kept a tensor"));
  kept = {};
  CHECK_THROWS_WITH(replayer.run(0, [] { throw std::runtime_error("mine"); }), "mine");
  CHECK(MemoryPool::current(device).get() == ordinary);

  const Tensor x = Tensor::zeros({1}, device);
  for (int i = 0; i < 3; ++i) replayer.run(0, [&] { x.copy_from(x + 1); });
  CHECK(x.item() == 3);
}

TEST_CASE("a layout puts each tensor on a cache line, in its own order, with zeros between") {
  const Tensor weight = (counting({2, 3, 1, 3}) + 1).channels_last();
  const Tensor bias = Tensor::full({2}, -1);
  Layout layout;
  layout.add("weight", weight);
  layout.add("bias", bias);
  CHECK(layout.slot("bias").offset == 32);
  CHECK(layout.size() == 48);
  CHECK(layout.numel() == 20);

  NamedTensors tensors{{"weight", weight.contiguous()}, {"bias", bias}};
  tensors["norm.num_batches_tracked"] = integers({1});
  const Tensor flat = layout.pack(tensors);
  Floats wanted{1, 4, 7, 2, 5, 8, 3, 6, 9, 10, 13, 16, 11, 14, 17, 12, 15, 18};
  wanted.resize(48);
  wanted[32] = wanted[33] = -1;
  CHECK(flat.to_vector() == wanted);
  CHECK(difference(layout.unpack(flat).at("weight"), weight) == 0);

  CHECK_REFUSED(layout.add("bias", bias), "two tensors named 'bias'");
  CHECK_REFUSED(layout.pack({{"weight", weight}}), "the weights have no tensor 'bias'");
  CHECK_REFUSED(layout.pack({{"weight", weight}, {"bias", counting({3})}}),
                "'bias' is float32 [3] in the weights, but float32 [2] in the model");
  CHECK_REFUSED(layout.pack({{"weight", weight}, {"bias", integers({1, 2})}}), "'bias' is int32");
  tensors["extra"] = bias;
  CHECK_REFUSED(layout.pack(tensors), "the model has no tensor 'extra'");
}

struct TwoParameters {
  Parameter weight{counting({2, 3})};
  Parameter bias{Tensor::full({2}, 7)};
  Parameters parameters{{{"weight", weight}, {"none", {}}, {"bias", bias}, {"tied", weight}}};
};

TEST_CASE_METHOD(TwoParameters, "parameters and their gradients are views into flat buffers") {
  CHECK(parameters.layout().slots().size() == 2);
  CHECK(weight.tensor().data() == parameters.values().data());
  CHECK(bias.tensor().to_vector() == Floats{7, 7});

  const Tensor gradients = parameters.gradients();
  (sum(linear(counting({3}), weight, bias)) + sum(weight)).backward();
  Floats wanted{1, 2, 3, 1, 2, 3};
  wanted.resize(32);
  wanted[16] = wanted[17] = 1;
  CHECK(gradients.to_vector() == wanted);
  CHECK_REFUSED(Parameters(NamedParameters{{"none", {}}}), "no parameters");
}

TEST_CASE_METHOD(TwoParameters, "parameters gain a client axis in a cohort") {
  const Device device = SpyBackend::make(false).device;
  parameters.move_to(device, 3);
  CHECK(weight.tensor().device() == device);
  CHECK(weight.tensor().shape() == Shape{3, 2, 3});
  CHECK(bias.tensor().to_vector() == Floats(6, 7));

  bias.tensor().copy_from(counting({3, 2}));
  parameters.set_clients(2);
  CHECK(bias.tensor().to_vector() == Floats{0, 1, 2, 3});
  parameters.set_clients(1);
  CHECK(bias.tensor().shape() == Shape{2});
  CHECK(parameters.layout().unpack(parameters.values(), 2).at("bias").to_vector() == Floats{4, 5});
  CHECK_REFUSED(parameters.set_clients(4), "room for 3 cannot have 4");
  CHECK_REFUSED(parameters.set_clients(0), "cannot have 0");

  parameters.load({{"weight", counting({2, 3})}, {"bias", Tensor::full({2}, 9)}});
  parameters.set_clients(3);
  CHECK(bias.tensor().to_vector() == Floats(6, 9));
  CHECK(sum(parameters.values()).item() == 3 * (15 + 18));
}

TEST_CASE_METHOD(TwoParameters, "frozen parameters are off the tape") {
  parameters.freeze({"weight"});
  CHECK_REFUSED(parameters.freeze({"bias", "wieght"}), "no tensor 'wieght'");
  parameters.move_to({}, 2);
  CHECK_FALSE(weight.tensor().requires_grad());
  CHECK(bias.tensor().requires_grad());
  parameters.freeze({"bias"});
  CHECK(weight.tensor().requires_grad());
  CHECK_FALSE(bias.tensor().requires_grad());
}

TEST_CASE_METHOD(TwoParameters, "parameters that were taken over come back with their new values") {
  const Parameters other({{"bias", bias}});
  other.values().fill(5);
  CHECK_FALSE(parameters.owns_all());
  parameters.reclaim();
  CHECK(parameters.owns_all());
  CHECK(parameters.state().at("bias").to_vector() == Floats{5, 5});
  CHECK(difference(weight, counting({2, 3})) == 0);
}

}  // namespace
}  // namespace fedengine::testing
