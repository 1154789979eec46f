// The models that are convolutions and dense layers, one after another.

#include <fedengine/nn/chain.hpp>
#include <fedengine/nn/models/family.hpp>

namespace fedengine::nn {
namespace {

Link conv(Index filters, Index kernel) { return {Link::Kind::conv, filters, kernel}; }
Link dense(Index units) { return {Link::Kind::dense, units}; }
Link dropout(float probability) {
  return {.kind = Link::Kind::dropout, .probability = probability};
}
constexpr Link pool{Link::Kind::pool};

Architecture chain(Links links, const ModelRequest& request) {
  Shape shape = request.sample;
  for (const Link& link : links) shape = shape_after(link, shape);
  for (const Link& link : projection_head(shape.numel(), request.options.projection)) {
    links.push_back(link);
  }
  check_size(count_parameters(links, request.sample, request.classes));
  return {.widths = widths_of(links), .build = [=](const Widths& widths) {
            return std::make_unique<Chain>(resized(links, widths), request.sample, request.classes);
          }};
}

ModelEntry fixed(std::string name, const Links& links) {
  return {std::move(name), [=](const ModelRequest& request) { return chain(links, request); }};
}

Architecture mlp(const ModelRequest& request) {
  Links links;
  for (const Index width : request.widths) links.push_back(dense(width));
  return chain(links, request);
}

}  // namespace

ModelFamily chains() {
  return {fixed("softmax", {}),
          {"mlp", mlp, {200, 200}},
          fixed("lenet", {conv(6, 5), pool, conv(16, 5), pool, dense(120), dense(84)}),
          fixed("cnn", {conv(32, 5), pool, conv(64, 5), pool, dense(512)}),
          fixed("small-cnn", {conv(6, 3), pool, conv(16, 3), pool, conv(32, 3), dropout(0.25F),
                              dense(120), dropout(0.2F), dense(84), dropout(0.2F)}),
          fixed("cross-device-cnn",
                {conv(32, 3), conv(64, 3), pool, dropout(0.25F), dense(128), dropout(0.5F)})};
}

}  // namespace fedengine::nn
