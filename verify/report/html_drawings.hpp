// The small drawings of the HTML report. Colours come from the enclosing element's class.
#pragma once

#include <algorithm>
#include <cmath>

#include "verify/report/markup.hpp"

namespace ulpgate::html {

// A path for each digit from '1' to `full`, over the cells that hold it, and paler for the lower ones.
inline std::string draw_cells(const std::vector<std::string>& rows, char full) {
  std::string paths;
  for (char digit = '1'; digit <= full; ++digit) {
    std::string runs;
    for (size_t y = 0; y < rows.size(); ++y) {
      for (size_t begin = 0, end = 0; (begin = rows[y].find(digit, end)) != std::string::npos;) {
        end = std::min(rows[y].find_first_not_of(digit, begin), rows[y].size());
        runs += fmt::format("M{0} {1}H{2}v1H{0}", begin, y, end);
      }
    }
    if (!runs.empty()) paths += fmt::format(R"(<path d="{}" opacity="{:.2f}"/>)", runs, 1 - 0.07 * (full - digit));
  }
  return paths;
}

inline std::string draw_picture(const Picture& picture) {
  if (picture.cells.empty() || picture.cells.front().empty()) return {};
  const size_t width = picture.cells.front().size();
  const size_t height = picture.cells.size();
  const size_t cell_width = std::clamp<size_t>(512 / width, 1, 24);
  const size_t cell_height = std::clamp<size_t>(192 / height, 1, 24);
  return fmt::format(
      R"(<small>Where the wrong elements of <code>{}</code> lie</small><svg class="picture" role="img" width="{}" )"
      R"(height="{}" viewBox="0 0 {} {}" preserveAspectRatio="none"><title>The wrong elements</title>{}</svg>)"
      "<small>{} &times; {} elements; a cell is {} &times; {}, and paler where only some are wrong</small>",
      escaped(picture.tensor), width * cell_width, height * cell_height, width, height, draw_cells(picture.cells, '9'),
      picture.rows, picture.columns, picture.cell_rows, picture.cell_columns);
}

// The instructions of a GPU function in order, filled where they ran.
inline std::string draw_strip(const std::string& marks) {
  return fmt::format(R"(<svg class="strip" viewBox="0 0 {} 1" preserveAspectRatio="none">{}</svg>)", marks.size(),
                     draw_cells({marks}, '1'));
}

// A bar and a tick, both as shares of the track.
inline std::string draw_bar(double length, double tick) {
  return fmt::format(R"(<div class="track"><i style="width:{:.1f}%"></i><u style="left:{:.1f}%"></u></div>)",
                     100 * std::clamp(length, 0.0, 1.0), 100 * std::clamp(tick, 0.0, 1.0));
}

// On a scale from 10^-4 to 10^4 times the bound, whose tick is in the middle.
inline std::string draw_error(double used_bound) {
  return draw_bar(0.5 + std::log10(std::max(used_bound, 1e-4)) / 8, 0.5);
}

// A table cell that is shaded by its share of the row.
inline std::string draw_count(const Coverage::Counts& counts, std::string_view name, std::string_view tone = "") {
  const auto found = counts.find(std::string(name));
  if (found == counts.end()) return R"(<td class="n dim">&ndash;</td>)";
  int64_t most = 1;
  for (const auto& [other, count] : counts) most = std::max(most, count);
  return fmt::format(R"(<td class="n heat {}" style="--share:{:.2f}">{}</td>)", tone,
                     0.15 + 0.85 * static_cast<double>(found->second) / static_cast<double>(most), found->second);
}

}  // namespace ulpgate::html
