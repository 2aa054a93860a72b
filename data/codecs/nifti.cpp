// The NIfTI library reads and makes the headers. The voxels go through zlib, a row at a time.
#include <fmt/format.h>

#include "data/codecs/rasters.h"
#include "ooc/error.h"

#ifdef OOC_HAS_NIFTI

#include <nifti2_io.h>
#include <zlib.h>

#include <cmath>
#include <cstring>
#include <utility>

#include "base/file_names.h"
#include "base/limits.h"
#include "platform/file.h"

namespace ooc {
namespace codecs {
namespace {

using OwnedNifti = std::unique_ptr<nifti_image, void (*)(nifti_image*)>;
using OwnedGzip = std::unique_ptr<gzFile_s, int (*)(gzFile)>;

constexpr std::array<std::pair<int, NumberType>, 10> kNiftiTypes{{{DT_UINT8, {'u', 1}},
                                                                  {DT_UINT16, {'u', 2}},
                                                                  {DT_UINT32, {'u', 4}},
                                                                  {DT_UINT64, {'u', 8}},
                                                                  {DT_INT8, {'i', 1}},
                                                                  {DT_INT16, {'i', 2}},
                                                                  {DT_INT32, {'i', 4}},
                                                                  {DT_INT64, {'i', 8}},
                                                                  {DT_FLOAT32, {'f', 4}},
                                                                  {DT_FLOAT64, {'f', 8}}}};

/// Of a file that may be compressed.
class GzipReader {
 public:
  static constexpr Bytes kWorkingBytes = 96 * kKiB;

  explicit GzipReader(const std::filesystem::path& path)
      : file_(gzopen(path.c_str(), "rbe"), gzclose) {
    if (!file_) throw Failure("it cannot be opened");
  }

  [[nodiscard]] bool is_compressed() const { return gzdirect(file_.get()) == 0; }

  /// Returns how many bytes there were.
  std::size_t read(std::span<std::uint8_t> bytes) {
    const std::size_t count = gzfread(bytes.data(), 1, bytes.size(), file_.get());
    int code = Z_OK;
    gzerror(file_.get(), &code);
    if (code != Z_OK)
      throw Failure(code == Z_BUF_ERROR ? kCutShort : "its compressed data is damaged");
    return count;
  }

  void read_at(std::int64_t offset, std::span<std::uint8_t> bytes) {
    if (offset != gztell(file_.get())) gzseek(file_.get(), offset, SEEK_SET);
    if (read(bytes) < bytes.size()) throw Failure(kCutShort);
  }

  /// Damage may show only in the checksum at the end.
  void check_the_rest() {
    std::vector<std::uint8_t> bytes(16 * kKiB);
    while (is_compressed() && read(bytes) > 0) {
    }
  }

 private:
  OwnedGzip file_;
};

OwnedNifti read_nifti_header(GzipReader& file) {
  std::array<std::uint8_t, sizeof(nifti_2_header)> bytes{};
  const std::size_t count = file.read(bytes);
  if (count < sizeof(nifti_1_header)) throw Failure(count == 0 ? "the file is empty" : kCutShort);
  nifti_set_debug_level(0);
  const auto convert = [&]<class Header>(nifti_image* (*to_image)(Header, const char*)) {
    Header header{};
    std::memcpy(&header, bytes.data(), sizeof header);
    // The library indexes by the number of axes without checking it.
    auto axes = header.dim[0];
    if (std::cmp_not_equal(header.sizeof_hdr, sizeof header))
      nifti_swap_Nbytes(1, sizeof axes, &axes);
    return header.magic[1] == '+' && axes >= 1 && axes <= 7 ? to_image(header, nullptr) : nullptr;
  };
  const int version = nifti_header_version(reinterpret_cast<const char*>(bytes.data()), count);
  if (version < 1) throw Failure("it is not NIfTI-1 or NIfTI-2");
  OwnedNifti image(
      version == 1 ? convert(nifti_convert_n1hdr2nim) : convert(nifti_convert_n2hdr2nim),
      nifti_image_free);
  if (!image) throw Failure("its header is damaged");
  return image;
}

std::optional<WorldGrid> placement_of(const nifti_image& image) {
  if (image.sform_code <= 0 && image.qform_code <= 0) return {};
  const nifti_dmat44& affine = image.sform_code > 0 ? image.sto_xyz : image.qto_xyz;
  WorldGrid placement{};
  for (std::size_t world = 0; world < placement.size(); ++world) {
    std::copy_n(affine.m[world], 4, placement[world].begin());
    placement[world][3] -= (affine.m[world][0] + affine.m[world][1] + affine.m[world][2]) / 2;
  }
  return placement;
}

/// Along an axis, counted from 1.
std::int64_t size_along(const nifti_image& image, int axis) {
  return axis <= image.ndim ? image.dim[axis] : 1;
}

class NiftiRaster final : public Raster {
 public:
  explicit NiftiRaster(const std::filesystem::path& path)
      : path_(path), image_(nullptr, nifti_image_free) {
    constexpr double kBestCompression = 1032;
    const auto file_bytes = static_cast<double>(platform::File::open_to_read(path).size());
    GzipReader file(path);
    image_ = read_nifti_header(file);
    const auto* type =
        std::ranges::find(kNiftiTypes, image_->datatype, &std::pair<int, NumberType>::first);
    if (type == kNiftiTypes.end())
      throw Failure(fmt::format("its voxels are {}, and not real numbers",
                                nifti_datatype_string(image_->datatype)));
    type_ = type->second;
    double channels = 1;
    for (int axis = 1; axis <= 7; ++axis) {
      const std::int64_t size = size_along(*image_, axis);
      if (size < 1 || size > limits::kDimension)
        throw Failure(fmt::format("its sides must be from 1 to {}", limits::kDimension));
      if (axis > 3) channels *= static_cast<double>(size);
    }
    if (channels > limits::kNiftiChannels)
      throw Failure(
          fmt::format("it has more channels than the limit of {}", limits::kNiftiChannels));
    const auto side = [&](int axis) { return static_cast<int>(size_along(*image_, axis)); };
    header = {{side(2), side(1), side(3)}, static_cast<int>(channels), 0, placement_of(*image_)};
    header.reading_bytes = header.channels * (GzipReader::kWorkingBytes + sizeof(float) * side(1)) +
                           Bytes{12} * side(1);
    const double bytes = static_cast<double>(image_->iname_offset) +
                         channels * side(1) * side(2) * side(3) * type_.bytes;
    if (bytes > file_bytes * (file.is_compressed() ? kBestCompression : 1))
      throw Failure(
          fmt::format("it is too short for the {} by {} by {} voxels that its header claims",
                      side(1), side(2), side(3)));
  }

  void read(const Box& window, const RowSink& take) override {
    const std::size_t channels = header.channels;
    std::vector<GzipReader> files;
    while (files.size() < channels) files.emplace_back(path_);
    std::vector<float> line(window.w.size());
    std::vector<float> row(line.size() * channels);
    std::vector<std::uint8_t> bytes(line.size() * type_.bytes);
    const Shape stored = header.size.with_channels(1).with(Axis::n, header.channels);
    for_each_position(
        {{0, 1}, window.h, {window.w.begin, window.w.begin + 1}, {0, 1}, window.d},
        [&](Point start) {
          for (; start.n < header.channels; ++start.n) {
            files[start.n].read_at(
                image_->iname_offset + Strides::dense(stored).offset(start) * type_.bytes, bytes);
            convert(bytes, line);
            for (std::size_t column = 0; column < line.size(); ++column)
              row[column * channels + start.n] = line[column];
          }
          take(row);
        });
    files.back().check_the_rest();
  }

 private:
  void convert(std::span<std::uint8_t> bytes, std::span<float> values) const {
    if (type_.bytes > 1 && image_->byteorder != nifti_short_order())
      nifti_swap_Nbytes(std::ssize(values), type_.bytes, bytes.data());
    to_floats(type_, bytes.data(), values);
    if (image_->scl_slope == 0) return;
    for (float& value : values)
      value = static_cast<float>(value * image_->scl_slope + image_->scl_inter);
  }

  std::filesystem::path path_;
  OwnedNifti image_;
  NumberType type_;
};

/// Gives `image` the source's place in the world, with voxels of the size that fills it.
void place_like(const nifti_image& source, nifti_image& image) {
  image.xyz_units = source.xyz_units;
  image.qform_code = source.qform_code;
  image.sform_code = source.sform_code;
  image.quatern_b = source.quatern_b;
  image.quatern_c = source.quatern_c;
  image.quatern_d = source.quatern_d;
  image.qfac = source.qfac;
  image.sto_xyz = source.sto_xyz;
  std::array offset{source.qoffset_x, source.qoffset_y, source.qoffset_z};
  for (int axis = 0; axis < 3; ++axis) {
    const double stretch = static_cast<double>(size_along(source, axis + 1)) /
                           static_cast<double>(image.dim[axis + 1]);
    image.pixdim[axis + 1] = source.pixdim[axis + 1] * stretch;
    for (int world = 0; world < 3; ++world) {
      offset[world] += source.qto_xyz.m[world][axis] * (stretch - 1) / 2;
      image.sto_xyz.m[world][3] += source.sto_xyz.m[world][axis] * (stretch - 1) / 2;
      image.sto_xyz.m[world][axis] *= stretch;
    }
  }
  std::tie(image.dx, image.dy, image.dz) =
      std::tuple(image.pixdim[1], image.pixdim[2], image.pixdim[3]);
  std::tie(image.qoffset_x, image.qoffset_y, image.qoffset_z) =
      std::tuple(offset[0], offset[1], offset[2]);
}

/// With the four bytes that say that no extension follows.
std::vector<std::uint8_t> nifti_header_for(const RasterRows& rows,
                                           const std::filesystem::path& source) {
  const Shape shape = rows.shape;
  const std::array<std::int64_t, 8> dims{
      shape.c > 1 ? 4 : 3, shape.w, shape.h, shape.d, shape.c, 1, 1, 1};
  const auto* type = std::ranges::find_if(kNiftiTypes, [&](const auto& entry) {
    return entry.second.kind == rows.type.kind && entry.second.bytes == rows.type.bytes;
  });
  const OwnedNifti image(nifti_make_new_nim(dims.data(), type->first, 0), nifti_image_free);
  if (!image) throw std::bad_alloc();
  if (names_nifti(source)) {
    GzipReader file(source);
    const OwnedNifti original = read_nifti_header(file);
    place_like(*original, *image);
    if (shape.c == 1 && shape.d == 1 && original->ndim == 2) image->ndim = image->dim[0] = 2;
  }
  const auto convert = [&]<class Header>(int (*to_header)(const nifti_image*, Header*), int kind) {
    std::vector<std::uint8_t> bytes(sizeof(Header) + 4);
    image->nifti_type = kind;
    image->iname_offset = std::ssize(bytes);
    Header header{};
    to_header(image.get(), &header);
    if constexpr (std::is_same_v<Header, nifti_2_header>)
      std::memcpy(header.magic, "n+2\0\r\n\032\n", sizeof header.magic);
    std::memcpy(bytes.data(), &header, sizeof header);
    return bytes;
  };
  return std::ranges::max(dims) <= INT16_MAX
             ? convert(nifti_convert_nim2n1hdr, NIFTI_FTYPE_NIFTI1_1)
             : convert(nifti_convert_nim2n2hdr, NIFTI_FTYPE_NIFTI2_1);
}

}  // namespace

std::unique_ptr<Raster> open_nifti(const std::filesystem::path& path) {
  return std::make_unique<NiftiRaster>(path);
}

}  // namespace codecs

void write_nifti(const std::filesystem::path& path, const RasterRows& rows,
                 const std::filesystem::path& source) {
  platform::ReplacementFile output(path);
  codecs::OwnedGzip file(
      gzopen(output.temporary().c_str(), has_extension(path, {".gz"}) ? "wbe" : "wbTe"), gzclose);
  const auto require = [&](bool succeeded) {
    if (!succeeded) throw RunError(path.string() + ": cannot write to it. Is the disk full?");
  };
  const auto append = [&](std::span<const std::uint8_t> bytes) {
    require(file && gzfwrite(bytes.data(), 1, bytes.size(), file.get()) == bytes.size());
  };
  try {
    append(codecs::nifti_header_for(rows, source));
  } catch (const codecs::Failure& failure) {
    throw InputError(
        fmt::format("{}: cannot read this volume any more ({}).", source.string(), failure.what()));
  }
  const Shape shape = rows.shape;
  std::vector<float> line(shape.w);
  std::vector<float> row(line.size() * shape.c);
  std::vector<std::uint8_t> bytes(line.size() * rows.type.bytes);
  for (int c = 0; c < shape.c; ++c) {
    for (int index = 0; index < shape.d * shape.h; ++index) {
      rows.read(index, row);
      for (std::size_t column = 0; column < line.size(); ++column)
        line[column] = row[column * shape.c + c];
      codecs::from_floats(rows.type, line, bytes.data());
      append(bytes);
    }
  }
  require(gzclose(file.release()) == Z_OK);
  output.commit();
}

}  // namespace ooc

#else

namespace ooc {
namespace {

[[noreturn]] void refuse_nifti(const std::filesystem::path& path) {
  throw InputError(path.string() +
                   ": this ooc was built without the NIfTI library. Install it (libnifti2-dev on "
                   "Debian), and build again.");
}

}  // namespace

std::unique_ptr<codecs::Raster> codecs::open_nifti(const std::filesystem::path& path) {
  refuse_nifti(path);
}

void write_nifti(const std::filesystem::path& path, const RasterRows& /*rows*/,
                 const std::filesystem::path& /*source*/) {
  refuse_nifti(path);
}

}  // namespace ooc

#endif
