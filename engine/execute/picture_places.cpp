#include "engine/execute/picture_places.h"

#include <algorithm>

namespace varve::vision {

Status check_pictures(const wire::Submit& request, int32_t most_tokens) {
  int64_t end = 0;
  for (const wire::Picture& picture : request.pictures) {
    const int64_t tokens = int64_t{picture.rows} * picture.columns;
    if (picture.rows < 1 || picture.columns < 1 || tokens > most_tokens) {
      return make_error(ErrorCode::invalid_input, "a picture of {} x {} tokens; the limit is {}",
                        picture.columns, picture.rows, most_tokens);
    }
    if (picture.position < end || picture.position + tokens >= request.prompt_tokens) {
      return make_error(ErrorCode::invalid_input, "no picture can start at position {}",
                        picture.position);
    }
    end = picture.position + tokens;
  }
  return {};
}

ops::Place lag_at(std::span<const wire::Picture> pictures, int32_t position) {
  int32_t lag = 0;
  for (const wire::Picture& picture : pictures) {
    const int32_t index = position - picture.position;
    if (index < 0) break;
    if (index < picture.tokens()) {
      lag += index;
      return {lag, lag - index / picture.columns, lag - index % picture.columns};
    }
    lag += picture.tokens() - std::max(picture.rows, picture.columns);
  }
  return {lag, lag, lag};
}

}  // namespace varve::vision
