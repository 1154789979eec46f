#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include <fedengine/tools/report/chart.hpp>
#include <fedengine/tools/report/scale.hpp>
#include <fedengine/tools/report/text.hpp>

namespace fedengine::report {
namespace {

// The picture, and the plotting area inside it.
constexpr double width = 540;
constexpr double height = 350;
constexpr double left = 66;
constexpr double right = width - 22;
constexpr double top = 40;
constexpr double bottom = height - 48;

// Okabe and Ito's palette, which colour-blind readers can tell apart, without its faint yellow.
// The two counts share no factor, so neighbours differ in both and 35 series are all distinct.
constexpr std::array colours{"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                             "#e69f00", "#56b4e9", "#222222"};
constexpr std::array dashes{"none", "8 3", "2 2.5", "9 3 2 3", "4 4"};

std::string pen(std::size_t index) {
  return fmt::format(R"(stroke="{}" stroke-dasharray="{}")", colours[index % colours.size()],
                     dashes[index % dashes.size()]);
}

std::pair<Scale, Scale> scales_of(const Chart& chart) {
  double end = 0;
  double low = std::numeric_limits<double>::infinity();
  double high = -low;
  for (const Series& series : chart.series) {
    for (const Point& point : series.points) {
      end = std::max(end, point.x);
      low = std::min(low, point.y);
      high = std::max(high, point.y);
    }
  }
  if (low > high) low = high = 1;
  return {Scale::linear(0, end, chart.whole_x ? 1 : 0),
          chart.logarithmic_y ? Scale::logarithmic(low, high) : Scale::linear(low, high)};
}

double pixel_x(const Scale& scale, double x) { return std::lerp(left, right, scale.position(x)); }
double pixel_y(const Scale& scale, double y) { return std::lerp(bottom, top, scale.position(y)); }

std::string draw_axes(const Chart& chart, const Scale& x_scale, const Scale& y_scale) {
  std::string grid;
  std::string labels;
  for (const auto& [value, label] : x_scale.ticks()) {
    const double x = pixel_x(x_scale, value);
    grid += fmt::format("M{:.1f} {}V{}", x, top, bottom);
    labels += fmt::format(R"(<text x="{:.1f}" y="{}">{}</text>)", x, bottom + 18, label);
  }
  for (const auto& [value, label] : y_scale.ticks()) {
    const double y = pixel_y(y_scale, value);
    grid += fmt::format("M{} {:.1f}H{}", left, y, right);
    labels += fmt::format(R"(<text x="{}" y="{:.1f}" text-anchor="end">{}</text>)", left - 7, y + 4,
                          label);
  }
  labels += fmt::format(R"(<text x="{}" y="{}">{}</text>)", (left + right) / 2, height - 9,
                        escape_markup(chart.x_label));
  labels += fmt::format(R"svg(<text transform="translate(14 {}) rotate(-90)">{}</text>)svg",
                        (top + bottom) / 2, escape_markup(chart.y_label));
  return fmt::format(R"(<path d="{}" stroke="#e6e8eb"/>
<path d="M{} {}V{}H{}" stroke="#8a9099" fill="none"/>
<g fill="#4a5058" text-anchor="middle">{}</g>
)",
                     grid, left, top, bottom, right, labels);
}

// Of the points in one column of pixels only the extremes show, so a long run needs no more.
std::vector<Point> thin(const std::vector<Point>& pixels) {
  std::vector<Point> kept;
  for (auto first = pixels.begin(); first != pixels.end();) {
    const auto last = std::find_if(first, pixels.end(),
                                   [&](const Point& next) { return next.x >= first->x + 1; });
    const auto [low, high] = std::ranges::minmax_element(first, last, {}, &Point::y);
    for (auto point = first; point != last; ++point) {
      const bool is_end = point == pixels.begin() || point + 1 == pixels.end();
      if (point == low || point == high || is_end) kept.push_back(*point);
    }
    first = last;
  }
  return kept;
}

std::string draw_series(const Series& series, std::size_t index, const Scale& x_scale,
                        const Scale& y_scale) {
  std::vector<Point> pixels;
  pixels.reserve(series.points.size());
  for (const auto& [x, y] : series.points)
    pixels.push_back({pixel_x(x_scale, x), pixel_y(y_scale, y)});

  std::string line;
  std::string dots;
  for (const auto& [x, y] : thin(pixels)) {
    line += fmt::format("{:.1f},{:.1f} ", x, y);
    if (pixels.size() <= 25)
      dots += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2.6"/>)", x, y);
  }
  return fmt::format(R"(<g class="series s{}" fill="{}"><title>{}</title>)"
                     R"(<polyline points="{}" fill="none" stroke-width="{}" {}/>{}</g>)"
                     "\n",
                     index, colours[index % colours.size()], escape_markup(series.label), line,
                     pixels.size() > 300 ? 1.1 : 1.8, pen(index), dots);
}

}  // namespace

std::string to_svg(const Chart& chart) {
  const auto [x_scale, y_scale] = scales_of(chart);
  std::string svg = fmt::format(
      R"(<svg viewBox="0 0 {0} {1}" role="img" aria-label="{2}" font-size="13" stroke-linejoin="round">
<text x="{3}" y="22" font-size="15" font-weight="600">{2}</text>
)",
      width, height, escape_markup(chart.title), left);
  svg += draw_axes(chart, x_scale, y_scale);
  for (std::size_t i = 0; i < chart.series.size(); ++i) {
    svg += draw_series(chart.series[i], i, x_scale, y_scale);
  }
  return svg + "</svg>\n";
}

std::string line_sample(std::size_t index) {
  return fmt::format(
      R"(<svg width="32" height="10" aria-hidden="true"><path d="M0 5H32" stroke-width="2.4" {}/></svg>)",
      pen(index));
}

}  // namespace fedengine::report
