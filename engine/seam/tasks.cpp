#include "engine/seam/tasks.h"

namespace varve {

Error wait_expired(Wait wait) {
  return make_error(ErrorCode::timed_out, "timed out waiting for {}", wait.what);
}

}  // namespace varve
