#pragma once

#include "base/file_names.h"
#include "data/dataset.h"

namespace ooc {

struct Pairing {
  FileSamples samples;
  std::vector<std::string> names;  ///< By sample: what the `*`s matched.
  std::vector<std::string> unpaired;
};

/// Files belong together when the `*`s of their patterns matched the same text, and samples are
/// sorted by that text. As in a shell, `*` stays within one folder and skips hidden files. An
/// extension matches in either case. Throws InputError if no sample is complete.
Pairing match_files(const PatternSource& source);

/// The same, and names the files with no partner in a notice.
Pairing pair_files(const PatternSource& source, const Notify& notify);

/// Samples of one file each, with no file twice. A source is a file, a pattern, or a folder, which
/// stands for its image files. Throws InputError for one that gives none.
FileSamples list_images(std::span<const std::string> sources);

/// Every file that the source names, paired or not.
std::vector<std::filesystem::path> files_of(const DataSource& source);

/// The memory that the list takes.
Bytes bytes_of(std::span<const std::string> files);
Bytes bytes_of(const FileSamples& samples);

/// Whether a pattern is just the name of a file with all of an input's samples.
inline bool is_whole_array(const std::string& pattern) {
  return (names_npy(pattern) || names_hdf5(pattern)) && pattern.find('*') == std::string::npos;
}

inline PatternSource without_whole_arrays(PatternSource source) {
  std::erase_if(source.patterns, is_whole_array);
  return source;
}

}  // namespace ooc
