#include <fmt/format.h>

#include <fedengine/engine/error.hpp>
#include <fedengine/nn/chain.hpp>
#include <fedengine/nn/conv.hpp>
#include <fedengine/nn/layers.hpp>

namespace fedengine::nn {

using Kind = Link::Kind;

Shape shape_after(const Link& link, const Shape& shape) {
  if (link.kind == Kind::dropout) return shape;
  if (link.kind == Kind::dense || link.kind == Kind::projection) return {link.width};
  const Index window = link.kind == Kind::pool ? 2 : link.kernel;
  if (shape.rank() != 3 || shape[1] < window || shape[2] < window) {
    throw InputError(fmt::format("a {0}x{0} {1} needs images of at least that size, but gets {2}",
                                 window, link.kind == Kind::pool ? "pooling" : "convolution",
                                 shape.str()));
  }
  if (link.kind == Kind::pool) return {shape[0], shape[1] / 2, shape[2] / 2};
  return {link.width, shape[1] - window + 1, shape[2] - window + 1};
}

Chain::Chain(const std::vector<Link>& links, const Shape& sample, Index classes) {
  Shape shape = sample;
  int convs = 0;
  int denses = 0;

  // Each layer with weights reads the latest group's units, which after flattening are blocks.
  const auto reads_units = [&](const std::string& name, Index inputs) {
    if (groups_.empty()) return;
    groups_.back().consumers.push_back({name + ".weight", 1, inputs / groups_.back().units});
  };
  const auto next_dense = [&] {
    if (shape.rank() != 1) body_.add(Flatten());
    std::string name = fmt::format("fc{}", ++denses);
    reads_units(name, shape.numel());
    return name;
  };

  for (const Link& link : links) {
    const Shape next = shape_after(link, shape);
    std::string name;
    if (link.kind == Kind::pool) {
      body_.add(MaxPool2d(2));
    } else if (link.kind == Kind::dropout) {
      body_.add(Dropout(link.probability));
    } else if (link.kind == Kind::conv) {
      name = fmt::format("conv{}", ++convs);
      reads_units(name, shape[0]);
      body_.add(name, Conv2d(shape[0], link.width, link.kernel));
    } else {
      name = next_dense();
      body_.add(name, Linear(shape.numel(), link.width));
    }
    if (link.kind == Kind::conv || link.kind == Kind::dense) body_.add(ReLU());
    if (!name.empty()) groups_.push_back({link.width, {{name + ".weight"}, {name + ".bias"}}, {}});
    shape = next;
  }
  head_ = &add_module(next_dense(), Linear(shape.numel(), classes));
}

}  // namespace fedengine::nn
