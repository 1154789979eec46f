#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <fedengine/engine/parameters.hpp>
#include <fedengine/engine/tensor.hpp>

namespace fedengine::nn {

/// A layer or a whole model. To write one, register its parts and define forward():
///
///     struct Residual : nn::Module {
///       nn::Linear& inner = add_module("inner", nn::Linear(64, 64));
///       Tensor forward(const Tensor& x) override { return x + relu(inner(x)); }
///     };
class Module {
 public:
  Module() = default;
  Module(Module&&) = default;
  Module& operator=(Module&&) = default;
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  virtual ~Module() = default;

  virtual Tensor forward(const Tensor& x) = 0;
  Tensor operator()(const Tensor& x) { return forward(x); }

  /// A promise that forward() launches the same kernels whatever the data, and accepts parameters
  /// with a client axis. Such a model's steps are recorded and replayed, so it must touch tensors
  /// only through ops. A GPU also trains them many at a time, and others one at a time.
  virtual bool is_static() const { return false; }

  /// Its own and its parts', named as PyTorch would: "conv1.weight".
  NamedParameters named_parameters() const;
  /// The same, gathered into one buffer on the first call.
  Parameters& parameters();

  /// Training is the default. In evaluation, dropout is off and BatchNorm uses its statistics.
  void train(bool training = true);
  void eval() { train(false); }
  bool training() const { return training_; }

 protected:
  Parameter add_parameter(std::string name, const Tensor& initial);
  /// See Parameter::statistic().
  Parameter add_statistic(std::string name, const Tensor& initial);

  /// Takes over `module`. The reference stays valid as long as this module, even if that moves.
  template <std::derived_from<Module> Part>
  Part& add_module(std::string name, Part module) {
    auto owned = std::make_unique<Part>(std::move(module));
    Part& part = *owned;
    adopt(std::move(name), std::move(owned));
    return part;
  }

  using Parts = std::vector<std::pair<std::string, std::unique_ptr<Module>>>;
  const Parts& parts() const { return parts_; }

 private:
  void adopt(std::string name, std::unique_ptr<Module> part);
  void check_still_open(const std::string& name) const;

  NamedParameters own_;
  Parts parts_;
  std::unique_ptr<Parameters> parameters_;
  bool training_ = true;
};

/// What a cohort's trainer tells layers about the step in progress.
struct Step {
  Tensor rows;              ///< int32 [clients]: how many of each client's rows are not padding.
  Tensor keys;              ///< int64 [clients]: each client's random key for this step.
  Index batch_rows = 0;     ///< Of all the clients, with the padding; 0 if that is not known.
  std::uint64_t draws = 0;  ///< How many streams below those keys have been used.
};

/// This thread's step, or null outside a cohort.
Step*& current_step();

/// The random keys (int64 [clients]) and the stream below them for a layer's next draw: the step's,
/// or outside a cohort a key from default_random().
std::pair<Tensor, std::uint64_t> next_draw(Device device);

}  // namespace fedengine::nn
