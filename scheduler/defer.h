// A result that only updates read, such as a weight's gradient, can be computed at any later time.
// Where a stage waits for the link, such work fills the wait.
#pragma once

#include <span>

#include "scheduler/fuse.h"
#include "scheduler/target.h"

namespace ooc {

struct Deferral {
  TensorId result = 0;
  int stage = 0;  ///< See stages.h.

  friend bool operator==(Deferral, Deferral) = default;
};

/// The same program, with each of these nodes last in its new stage.
Program with_deferrals(const FusedProgram& program, std::span<const Deferral> deferrals);

/// The nodes of earlier stages that compute for longer than their inputs take to fetch. First is
/// the one that fills the most of `idle_seconds` and has the least to fetch.
std::vector<Deferral> fillers_for(const FusedProgram& program, int stage, double idle_seconds,
                                  const Target& target);

}  // namespace ooc
