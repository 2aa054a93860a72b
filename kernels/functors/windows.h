// The two ways to walk a 2-D window. Both gather, so no two threads write one element.
#pragma once

#include "graph/ops/window.h"
#include "kernels/functors/functor.h"

namespace ooc::kernels {

/// Calls visit(pixel of x, tap row, tap column) for the taps of the window at `y` that lie in `x`.
template <class Visit>
OOC_HOST_DEVICE inline void each_tap(const Window& rows, const Window& columns, Pixel y,
                                     const Box& x, const Visit& visit) {
  OOC_KEEP_LOOP
  for (int i = 0; i < rows.size; ++i) {
    const int h = rows.x_at(y.h, i);
    if (!x.h.contains(h)) continue;
    OOC_KEEP_LOOP
    for (int j = 0; j < columns.size; ++j) {
      const int w = columns.x_at(y.w, j);
      if (x.w.contains(w)) visit(Pixel{y.n, h, w}, i, j);
    }
  }
}

/// The windows in `y` that have a tap on a pixel of x. Finding them takes divisions, and visiting
/// them takes none.
class WindowsOver {
 public:
  OOC_HOST_DEVICE WindowsOver(const Window& rows, const Window& columns, Pixel x, const Box& y)
      : sample_(x.n), rows_(rows, x.h, y.h), columns_(columns, x.w, y.w) {}

  /// Calls visit(pixel of y, tap row, tap column).
  template <class Visit>
  OOC_HOST_DEVICE void each(const Visit& visit) const {
    rows_.each([&](int h, int i) {
      columns_.each([&](int w, int j) { visit(Pixel{sample_, h, w}, i, j); });
    });
  }

 private:
  struct Along {
    OOC_HOST_DEVICE Along(const Window& window, int x, Range y)
        : windows(window.y_over({x, x + 1}).within(y)),
          first_distance(x - window.x_at(windows.begin, 0)),
          stride(window.stride),
          dilation(window.dilation),
          taps_per_position(1 / static_cast<float>(window.dilation)) {}

    template <class Visit>
    OOC_HOST_DEVICE void each(const Visit& visit) const {
      OOC_KEEP_LOOP
      for (int y = windows.begin, distance = first_distance; y < windows.end;
           ++y, distance -= stride) {
        // NOLINTNEXTLINE(bugprone-incorrect-roundings): it is never negative, and is checked below.
        const auto tap = static_cast<int>(static_cast<float>(distance) * taps_per_position + 0.5F);
        if (tap * dilation == distance) visit(y, tap);
      }
    }

    Range windows;
    int first_distance;  // From the first window's start to x.
    int stride, dilation;
    float taps_per_position;
  };

  int sample_;
  Along rows_, columns_;
};

}  // namespace ooc::kernels
