#pragma once

#include <string>
#include <vector>

namespace fedengine::report {

struct Point {
  double x, y;
};

struct Series {
  std::string label;
  std::vector<Point> points;  ///< Finite, in order of x, which is never negative.
};

/// Lines over an x axis that starts at zero. Series i is drawn alike in every chart.
struct Chart {
  std::string title;
  std::string x_label;
  std::string y_label;
  std::vector<Series> series;
  bool whole_x = false;        ///< Ticks only at whole numbers.
  bool logarithmic_y = false;  ///< Every y must then be positive.
};

/// An <svg> element that needs no style sheet. Series i has the classes "series" and "s<i>". One
/// with hundreds of points is drawn faintly, under a smoothed line.
std::string to_svg(const Chart& chart);

/// A short stretch of series `index`'s line, as an <svg> element for a legend.
std::string line_sample(std::size_t index);

}  // namespace fedengine::report
