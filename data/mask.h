// From the pixels of a label image to classes.
#pragma once

#include <span>
#include <string>

#include "data/image.h"
#include "model/model.h"

namespace ooc {

/// The largest difference in any channel.
int color_distance(const Color& a, const Color& b);

/// Whether the pixels around this one have its colour, so that it is no blurred edge.
bool lies_in_flat_patch(const Image& mask, int row, int column);

/// Whether only its alpha varies. Empty if nothing does, so that only other masks can tell.
std::optional<bool> has_labels_in_alpha(const Image& mask);

/// Alpha that holds the labels becomes the grey. Otherwise, transparent pixels become black.
void flatten_alpha(Image& mask, bool others_are_in_alpha = false);

/// Turns a palette into greys where those are the labels, and its order only an encoder's choice.
void resolve_grey_palette(Image& mask, int classes);

class MaskReader {
 public:
  MaskReader(InputSpec input, std::optional<int> ignored_label);

  /// Undoes what the file's format did to the labels, once their alpha is flattened. The rest takes
  /// masks that went through this. Throws InputError.
  void clean(Image& mask, const std::string& path) const;

  /// What a mask says on whether white is class 1, as opposed to the ignored label.
  struct Evidence {
    bool has_white = false;
    bool has_one = false;

    void add(const Image& piece);
  };
  [[nodiscard]] bool needs_evidence() const {
    return input_.classes == 2 && input_.class_colors.empty();
  }
  void read_white_as_one() { white_is_one_ = true; }

  /// Each label is that of the nearest pixel among `columns`. The mask may be a piece, and the
  /// row and the columns count from the whole's corner. Throws InputError.
  void read_row(const Image& mask, const std::string& path, int row, Range columns,
                std::span<float> labels) const;

 private:
  [[nodiscard]] std::optional<int> label_at(const Image& mask, std::size_t pixel) const;
  [[nodiscard]] std::string explain_bad_label(const Image& mask, std::size_t pixel) const;
  void undo_compression(Image& mask, const std::string& path) const;

  InputSpec input_;
  std::optional<int> ignored_label_;
  bool white_is_one_ = false;
};

/// The position among `from` whose middle is nearest to that of a `position` among `to`.
constexpr int nearest_position(std::int64_t position, int from, int to) {
  return static_cast<int>((2 * position + 1) * from / to / 2);
}

}  // namespace ooc
