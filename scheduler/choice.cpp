#include "scheduler/choice.h"

#include "scheduler/order.h"
#include "scheduler/synchronize.h"

namespace ooc {

Plan schedule(const Choice& choice) {
  const double phase_bytes =
      choice.phase_share * static_cast<double>(choice.residency.device_bytes);
  Plan plan =
      assign_residency(choice.graph, order_tasks(*choice.graph, static_cast<Bytes>(phase_bytes)),
                       choice.homes, choice.residency);
  synchronize(plan);
  return plan;
}

}  // namespace ooc
