#include "data/npy.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <regex>

#include "ooc/error.h"
#include "platform/file.h"

namespace ooc {
namespace {

nlohmann::json parse_python_literal(std::string text) {
  std::erase_if(text, [](char letter) { return letter == ' ' || letter == '\n'; });
  std::ranges::replace(text, '\'', '"');
  std::ranges::replace(text, '(', '[');
  std::ranges::replace(text, ')', ']');
  std::ranges::transform(text, text.begin(),
                         [](unsigned char letter) { return std::tolower(letter); });
  static const std::regex trailing_comma(R"(,([\]}]))");
  return nlohmann::json::parse(std::regex_replace(text, trailing_comma, "$1"));
}

/// False unless it is a real number's, such as "<f4".
bool read_npy_type(const nlohmann::json& type, NpyHeader& header) {
  static const std::regex number("[<>|=]([iu][1248]|f[248]|b1)");
  const std::string text = type.is_string() ? type.get<std::string>() : "";
  if (!std::regex_match(text, number)) return false;
  header.is_big_endian = text[0] == '>';
  header.kind = text[1] == 'b' ? 'u' : text[1];
  header.element_bytes = text[2] - '0';
  return true;
}

}  // namespace

NpyHeader read_npy_header(const std::filesystem::path& path) {
  constexpr std::string_view kMagic = "\x93NUMPY";
  constexpr Bytes kLongestHeader = 4096;
  constexpr std::size_t kMostAxes = 8;
  const auto error = [&](std::string_view text) {
    return InputError(fmt::format("{}: {}", path.string(), text));
  };
  const auto damaged = [&] {
    return error("this is not a .npy file, or it is damaged. Write it with numpy.save.");
  };
  const platform::File file = platform::File::open_to_read(path);
  std::string start(std::min(file.size(), kLongestHeader), ' ');
  file.read(0, std::as_writable_bytes(std::span(start)));
  if (start.size() < 12 || !start.starts_with(kMagic)) throw damaged();
  const std::size_t text_offset = start[6] == 1 ? 10 : 12;
  const auto byte = [&](std::size_t index) { return static_cast<unsigned char>(start[index]); };
  NpyHeader header{.data_offset = text_offset + byte(8) + Bytes{256} * byte(9)};
  if (header.data_offset > start.size()) throw damaged();

  try {
    const nlohmann::json fields =
        parse_python_literal(start.substr(text_offset, header.data_offset - text_offset));
    if (!read_npy_type(fields.at("descr"), header)) {
      throw error(
          "it does not hold plain numbers. Save one array of integers or floats, as by "
          "astype(\"float32\").");
    }
    header.is_reversed = fields.at("fortran_order").get<bool>();
    for (const nlohmann::json& size : fields.at("shape")) {
      if (!size.is_number_unsigned() || size > INT64_MAX || header.dims.size() == kMostAxes)
        throw damaged();
      header.dims.push_back(size.get<std::int64_t>());
    }
  } catch (const nlohmann::json::exception&) {
    throw damaged();
  }
  double bytes = header.element_bytes;
  for (const std::int64_t size : header.dims) bytes *= static_cast<double>(size);
  if (bytes == 0) throw error("it has no values.");
  if (bytes > static_cast<double>(file.size() - header.data_offset))
    throw error("the file is cut short. Write it again.");
  header.data_bytes = static_cast<Bytes>(bytes);
  return header;
}

}  // namespace ooc
