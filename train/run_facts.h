// What a run's results depend on, kept in its checkpoint so that a resume can say what changed.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "data/augmentation.h"
#include "data/dataset.h"
#include "model/model.h"

namespace ooc {

/// Settings by subject, such as `layer "stem"`, and then by key. Each value is text.
using Facts = std::map<std::string, std::map<std::string, std::string>>;

struct RunFacts {
  Facts measure;          ///< All that gives a validation loss its meaning.
  Facts training;         ///< The rest.
  bool has_data = false;  ///< Or else the caller feeds the batches.
};

/// The inputs and the layers, with checksums of the constants that no checkpoint holds.
void add_network_facts(const Model& model, Facts& facts);

/// The losses, the optimizer and how it is applied. `step` names one of several.
void add_augmentation_facts(const Augmentation& settings, Facts& facts);
void add_step_facts(const Model& model, const std::string& step, RunFacts& facts);

/// The samples' number, and checksums of their names and files. Of more than 256 MiB of files for
/// one input, evenly spread parts are read.
void add_data_facts(const std::string& subject, const Dataset& data,
                    const std::vector<InputSpec>& inputs, Facts& facts);

nlohmann::ordered_json facts_json(const RunFacts& facts);

struct Changes {
  bool are_known = false;  ///< Or else at most the layers were compared.
  bool in_measure = false;
  std::vector<std::string> sentences;

  /// The first few, as one notice.
  [[nodiscard]] std::string describe() const;
};

/// Compares with the "facts" in a checkpoint's progress. Throws InputError if those are malformed.
Changes changes_since(const Fields& saved_run, const RunFacts& now);

}  // namespace ooc
