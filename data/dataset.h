#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "base/hints.h"
#include "data/bands.h"

namespace ooc {

struct SyntheticSource {};

/// An HDF5 file or, for a graph of one input, a .npy file.
struct ArraySource {
  std::filesystem::path path;
};

struct PatternSource {
  std::filesystem::path folder;  ///< What relative patterns start from. Taken literally.
  /// By input. The name of one .npy or HDF5 file stands for all the samples in it.
  std::vector<std::string> patterns;
};

using DataSource = std::variant<SyntheticSource, ArraySource, PatternSource>;

/// What becomes of an image that does not have its input's size. A volume that is too small is
/// always padded.
enum class Fit { exact, resize, crop, pad };

/// What the samples must be.
struct SampleSpec {
  std::vector<InputSpec> inputs;
  /// By input name: a label that is allowed though it is no class.
  std::map<std::string, int> ignored_labels;
  Fit fit = Fit::exact;

  [[nodiscard]] std::optional<int> ignored_label(std::size_t input) const;
  /// For where a sample has no pixels. No loss counts such a label.
  [[nodiscard]] float padding_of(std::size_t input) const;
};

/// Completes "the label is ...".
std::string describe_bad_label(const InputSpec& input, std::optional<int> ignored_label,
                               float label);

/// Completes "sample 7 ...", if a value is not finite or is no label.
std::optional<std::string> find_bad_value(const InputSpec& input, std::optional<int> ignored_label,
                                          std::span<const float> values);

/// The files of each sample, by input.
using FileSamples = std::vector<std::vector<std::string>>;

struct MaskReading {
  bool is_in_alpha = false;
  bool white_is_one = false;
};

/// By input name. Validation must read its masks as training does.
using MaskReadings = std::map<std::string, MaskReading>;

/// Where a crop lies among its possible places, each from 0 to below 1.
struct Crop {
  double down = 0.5;
  double across = 0.5;
  double back = 0.5;
};

/// Used by one thread at a time.
class Dataset {
 public:
  virtual ~Dataset() = default;

  [[nodiscard]] virtual std::int64_t size() const = 0;

  /// What identifies a sample when others come or go: the text that its patterns' `*`s matched, or
  /// else its position.
  [[nodiscard]] virtual std::string name_of(std::int64_t sample) const {
    return std::to_string(sample);
  }
  /// Empty if it comes from none.
  [[nodiscard]] virtual std::string file_of(std::int64_t /*sample*/, std::size_t /*input*/) const {
    return {};
  }

  /// The most memory that it takes, also while it reads.
  [[nodiscard]] virtual Bytes working_bytes() const = 0;

  /// Whether the input's values are always 8-bit levels after `mean` and `deviation`.
  [[nodiscard]] virtual bool has_byte_levels(std::size_t /*input*/) const { return false; }

  /// Looks at the data as far as it must before the first `read`. Planning does not need it. It
  /// keeps to the readings that there are, and adds those that are missing.
  virtual void prepare(MaskReadings& /*readings*/, const Notify& /*notify*/) {}

  /// One input of one sample, as planes, rows, columns, channels, band by band. Throws InputError
  /// for a bad sample.
  virtual void read(std::int64_t sample, std::size_t input, Crop crop, const BandSink& sink) = 0;
};

/// Finds the samples, and reads only their sizes. Throws InputError.
std::unique_ptr<Dataset> open_dataset(const DataSource& source, const SampleSpec& spec,
                                      std::int64_t samples_per_step, const Notify& notify);

std::unique_ptr<Dataset> open_image_files(const FileSamples& samples, const SampleSpec& spec);

/// The scenes are numbered from `first` on.
std::unique_ptr<Dataset> make_road_scenes(const SampleSpec& spec, std::int64_t first,
                                          std::int64_t count);

/// Of an image or a volume, from its header. Throws InputError.
Extent stored_image_size(const std::string& file, const InputSpec& input);

/// The size of an input's samples in the file, whatever the input's own. Throws InputError.
Extent stored_image_size(const ArraySource& source, const InputSpec& input);

}  // namespace ooc
