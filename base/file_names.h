// What kind of file a name stands for.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace ooc {

/// Changes only ASCII letters.
std::string lower_case(std::string text);

/// In upper or lower case. The extensions are in lower case, with their dots.
bool has_extension(const std::filesystem::path& path,
                   std::initializer_list<std::string_view> extensions);

inline bool names_onnx(const std::filesystem::path& path) { return has_extension(path, {".onnx"}); }

inline bool names_hdf5(const std::filesystem::path& path) {
  return has_extension(path, {".h5", ".hdf5", ".hdf"});
}

inline bool names_nifti(const std::filesystem::path& path) {
  return has_extension(has_extension(path, {".gz"}) ? path.stem() : path, {".nii"});
}

inline bool names_tiff(const std::filesystem::path& path) {
  return has_extension(path, {".tif", ".tiff", ".btf", ".tf8", ".svs"});
}

inline bool names_npy(const std::filesystem::path& path) { return has_extension(path, {".npy"}); }

}  // namespace ooc
