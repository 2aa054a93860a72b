#include "data/file_pairs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <set>
#include <utility>

#include "ooc/error.h"

namespace ooc {
namespace {

namespace fs = std::filesystem;

/// The name, with its extension spelled as the pattern's if only their case differs.
std::string with_extension_like(const fs::path& pattern, fs::path name) {
  if (lower_case(name.extension()) == lower_case(pattern.extension()))
    name.replace_extension(pattern.extension());
  return name;
}

/// What the stars of `pattern` match in `name`, each followed by a slash. Earlier stars take as
/// little as they can.
std::optional<std::string> match(std::string_view pattern, std::string_view name) {
  const std::string_view prefix = pattern.substr(0, pattern.find('*'));
  const std::string_view suffix = pattern.substr(pattern.rfind('*') + 1);
  const bool hidden = (name.starts_with('.') && prefix.empty()) || name == "Thumbs.db" ||
                      name == "desktop.ini" || name == "__MACOSX";
  if (hidden || name.size() < prefix.size() + suffix.size() || !name.starts_with(prefix) ||
      !name.ends_with(suffix)) {
    return {};
  }
  name = name.substr(prefix.size(), name.size() - prefix.size() - suffix.size());
  pattern = pattern.substr(prefix.size() + 1, pattern.size() - prefix.size() - suffix.size() - 1);
  std::string matched;
  while (!pattern.empty()) {
    const std::string_view literal = pattern.substr(0, pattern.find('*'));
    const std::size_t position = name.find(literal);
    if (position == std::string_view::npos) return {};
    matched.append(name.substr(0, position)).push_back('/');
    name.remove_prefix(position + literal.size());
    pattern.remove_prefix(literal.size() + 1);
  }
  return matched.append(name).append("/");
}

/// Paths, by the text that the stars matched.
using Matches = std::map<std::string, fs::path>;

void add_if_matching(const fs::path& pattern, const std::string& key, const fs::path& path,
                     Matches& matches) {
  const auto matched = match(pattern.string(), with_extension_like(pattern, path.filename()));
  if (!matched) return;
  if (const auto [earlier, is_new] = matches.emplace(key + *matched, path); !is_new) {
    throw InputError(
        fmt::format("{} and {} differ only in the case of their extensions. Remove one.",
                    earlier->second.string(), path.string()));
  }
}

Matches find_matches(const fs::path& folder, const fs::path& pattern) {
  Matches matches{{"", folder}};
  std::error_code ignored;  // A folder that cannot be listed matches nothing.
  for (const fs::path& part : pattern) {
    Matches deeper;
    for (const auto& [key, path] : matches) {
      if (part.string().find('*') == std::string::npos) {
        deeper[key] = path / part;
        continue;
      }
      for (const auto& entry : fs::directory_iterator(path.empty() ? "." : path, ignored)) {
        add_if_matching(part, key, path / entry.path().filename(), deeper);
      }
    }
    matches = std::move(deeper);
  }
  std::erase_if(matches, [&](const auto& entry) {
    return !fs::exists(fs::symlink_status(entry.second, ignored)) ||
           fs::is_directory(entry.second, ignored);
  });
  return matches;
}

Matches expand(const fs::path& folder, const fs::path& pattern) {
  if (pattern.native().find('\0') != std::string::npos) {  // The system would end the path there.
    throw InputError("a file pattern holds a NUL character, which no path can. Remove it.");
  }
  Matches matches = find_matches(folder, pattern);
  std::error_code ignored;
  if (fs::is_directory(folder / pattern, ignored)) {
    throw InputError(fmt::format(R"({}: this is a folder. Give a pattern, such as "{}".)",
                                 (folder / pattern).string(), (pattern / "*.png").string()));
  }
  if (matches.empty()) {
    throw InputError(fmt::format(
        "{}: no file matches this pattern. Patterns {}use / between folders, and are "
        "case-sensitive up to the extension. Only * is special, and it stays within one folder.",
        (folder / pattern).string(), folder.empty() ? "" : "start from the graph file's folder, "));
  }
  return matches;
}

}  // namespace

Pairing match_files(const PatternSource& source) {
  std::map<std::string, std::vector<std::string>> by_key;
  std::vector<std::string> examples;
  for (const std::string& pattern : source.patterns) {
    const Matches matches = expand(source.folder, pattern);
    for (const auto& [key, path] : matches) by_key[key].push_back(path.string());
    const auto& [key, path] = *matches.begin();
    examples.push_back(fmt::format("\"{}\" in {}", key.substr(0, key.size() - 1), path.string()));
  }
  FileSamples samples;
  std::vector<std::string> names;
  std::vector<std::string> unpaired;
  for (auto& [key, files] : by_key) {
    if (files.size() == source.patterns.size()) {
      samples.push_back(std::move(files));
      names.push_back(key);
    } else {
      unpaired.insert(unpaired.end(), files.begin(), files.end());
    }
  }
  if (samples.empty()) {
    throw InputError(fmt::format(
        "no files pair up: * must match the same text for every input, but it matches {}. Put the "
        "part that differs into the pattern.",
        fmt::join(examples, ", and ")));
  }
  return {std::move(samples), std::move(names), std::move(unpaired)};
}

Pairing pair_files(const PatternSource& source, const Notify& notify) {
  constexpr std::size_t kMostNamed = 5;
  Pairing pairing = match_files(source);
  if (const std::vector<std::string>& unpaired = pairing.unpaired; !unpaired.empty()) {
    notify(fmt::format(
        "Left out {} {} with no partner: {}{}", unpaired.size(),
        unpaired.size() == 1 ? "file" : "files",
        fmt::join(std::span(unpaired).first(std::min(kMostNamed, unpaired.size())), ", "),
        unpaired.size() > kMostNamed ? ", ... \"ooc-run data\" lists them all." : ""));
  }
  return pairing;
}

FileSamples list_images(std::span<const std::string> sources) {
  std::set<std::string> files;
  std::error_code ignored;
  for (const std::string& source : sources) {
    if (fs::is_directory(source, ignored)) {
      Matches inside = fs::is_empty(source, ignored) ? Matches{} : expand(source, "*");
      std::erase_if(inside, [](const auto& entry) {
        return !names_nifti(entry.second) && !names_tiff(entry.second) &&
               !has_extension(entry.second, {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif",
                                             ".ppm", ".pgm", ".pbm", ".pnm"});
      });
      if (inside.empty())
        throw InputError(
            source + ": this folder has no JPEG, PNG, TIFF, WebP, BMP, GIF, PPM or NIfTI file.");
      for (const auto& entry : inside) files.insert(entry.second.string());
    } else if (source.find('*') == std::string::npos || fs::exists(source, ignored)) {
      files.insert(source);
    } else {
      for (const auto& entry : expand({}, source)) files.insert(entry.second.string());
    }
  }
  FileSamples samples;
  samples.reserve(files.size());
  for (const std::string& file : files) samples.push_back({file});
  return samples;
}

std::vector<fs::path> files_of(const DataSource& source) {
  if (const auto* file = std::get_if<ArraySource>(&source)) return {file->path};
  std::vector<fs::path> files;
  if (const auto* patterns = std::get_if<PatternSource>(&source)) {
    for (const std::string& pattern : patterns->patterns) {
      for (auto& entry : find_matches(patterns->folder, pattern))
        files.push_back(std::move(entry.second));
    }
  }
  return files;
}

Bytes bytes_of(std::span<const std::string> files) {
  constexpr Bytes kOverhead = 96;  // Of a string, its list, their allocations and the image's size.
  Bytes bytes = 0;
  for (const std::string& file : files) bytes += file.size() + kOverhead;
  return bytes;
}

Bytes bytes_of(const FileSamples& samples) {
  Bytes bytes = 0;
  for (const std::vector<std::string>& files : samples) bytes += bytes_of(files);
  return bytes;
}

}  // namespace ooc
