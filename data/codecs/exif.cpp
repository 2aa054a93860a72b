#include <libexif/exif-data.h>

#include <memory>

#include "data/codecs/codecs.h"

namespace ooc::codecs {

std::optional<int> exif_orientation(std::span<const std::uint8_t> block) {
  std::vector<std::uint8_t> named{'E', 'x', 'i', 'f', 0, 0};
  if (block.size() >= named.size() && std::ranges::equal(named, block.first(named.size())))
    named.clear();
  std::ranges::copy(block, std::back_inserter(named));
  const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(
      exif_data_new_from_data(named.data(), named.size()), exif_data_unref);
  if (!exif) throw std::bad_alloc();
  const ExifEntry* entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return {};
  return exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
}

}  // namespace ooc::codecs
