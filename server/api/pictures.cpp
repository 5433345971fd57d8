#include "server/api/pictures.h"

#include <ranges>
#include <set>
#include <utility>

#include "server/api/request.h"

namespace varve::api {
namespace {

// With Qwen's encoders, that is OpenAI's 512 x 512 pixels.
constexpr int32_t kLowDetailTokens = 256;

// The user's last message, unless it only carries what a tool has read, as some agents' do.
bool is_fresh(const chat::Message& message, const std::vector<chat::Message>& messages) {
  const bool follows_tool = messages.size() > 1 && messages.end()[-2].role == chat::Role::tool;
  return &message == &messages.back() && message.role == chat::Role::user && !follows_tool;
}

bool is_seen(const chat::Message& message, std::optional<pictures::Scale> scale) {
  return scale && (message.role == chat::Role::user || message.role == chat::Role::tool);
}

Result<pictures::File> read_header(const chat::Picture& picture, pictures::Scale scale) {
  if (!picture.has_low_detail) return pictures::read_data_url(picture.url, scale);
  scale.most_tokens = std::min(scale.most_tokens, kLowDetailTokens);
  VARVE_ASSIGN(pictures::File file, pictures::read_data_url(picture.url, scale));
  file.hash_low = ~file.hash_low;  // caches must not take it for the picture in full detail
  return file;
}

// Reads the headers of those that the model sees, by their places. The newest are paid for first,
// from half of the budget, whether or not they are cached: a prompt must not depend on that.
std::map<size_t, Result<pictures::File>> read_files(std::vector<chat::Message>& messages,
                                                    std::optional<pictures::Scale> scale,
                                                    Budget& budget) {
  size_t count = 0;
  for (const chat::Message& message : messages) count += message.pictures.size();
  const uint64_t steps_for_others = budget.steps_left() / 2;
  std::set<uint64_t> paid;
  size_t place = count;
  const auto read = [&](const chat::Picture& picture) -> Result<pictures::File> {
    if (count - place > kMaxPictures) {
      return make_error(ErrorCode::invalid_input, "is the oldest of more than {} pictures",
                        kMaxPictures);
    }
    VARVE_ASSIGN(pictures::File file, read_header(picture, *scale));
    const uint64_t steps = paid.contains(file.hash_low) ? 0 : cost_of_decoding(file).steps;
    if (steps + steps_for_others > budget.steps_left()) {
      return Error{ErrorCode::invalid_input,
                   "has too many pixels, with the later ones, for a request of this size"};
    }
    budget.spend(steps);
    paid.insert(file.hash_low);
    return file;
  };
  std::map<size_t, Result<pictures::File>> files;
  for (chat::Message& message : std::views::reverse(messages)) {
    for (chat::Picture& picture : std::views::reverse(message.pictures)) {
      --place;
      if (is_seen(message, scale)) files.emplace(place, read(picture));
      picture.url = std::string();
    }
  }
  return files;
}

class PictureMeasurer {
 public:
  explicit PictureMeasurer(std::map<size_t, Result<pictures::File>> files)
      : files_(std::move(files)) {}

  Status measure(chat::Message& message, bool refuses) {
    const std::string text = std::exchange(message.text, {});
    size_t done = 0;
    const auto keep_up_to = [&](size_t end) {
      if (end > done) append_part(message, std::string_view(text).substr(done, end - done));
      done = end;
    };
    for (const chat::Picture& picture : std::exchange(message.pictures, {})) {
      keep_up_to(picture.offset);
      const size_t place = next_++;
      if (!files_.contains(place)) {
        append_part(message, "[a picture, which this model cannot see]");
        continue;
      }
      Result<pictures::File>& file = files_.at(place);
      if (file.ok()) {
        message.pictures.push_back(
            {.offset = message.text.size(), .tokens = static_cast<int32_t>(file->tokens.area())});
        measured_.files.push_back(*std::move(file));
        measured_.places.push_back(place);
      } else if (refuses) {
        return make_error(file.error().code, "picture {} of the request {}", place + 1,
                          file.error().message);
      } else {
        append_part(message, fmt::format("[a picture is left out: it {}]", file.error().message));
      }
    }
    keep_up_to(text.size());
    return {};
  }

  MeasuredPictures take() { return std::move(measured_); }

 private:
  std::map<size_t, Result<pictures::File>> files_;
  size_t next_ = 0;
  MeasuredPictures measured_;
};

}  // namespace

Result<MeasuredPictures> measure_pictures(std::vector<chat::Message>& messages,
                                          std::optional<pictures::Scale> scale,
                                          const DamagedPictures& damaged, Budget& budget) {
  auto files = read_files(messages, scale, budget);
  for (const auto& [place, error] : damaged) files.at(place) = error;
  PictureMeasurer measurer(std::move(files));
  for (chat::Message& message : messages) {
    if (!message.pictures.empty())
      VARVE_TRY(measurer.measure(message, is_fresh(message, messages)));
  }
  return measurer.take();
}

Result<std::vector<supervisor::SharedPixels>> load_pixels(Service& service, RequestWork& work,
                                                          const std::string& owner,
                                                          const MeasuredPictures& measured,
                                                          DamagedPictures& damaged) {
  std::vector<supervisor::SharedPixels> all;
  std::map<uint64_t, Error> unreadable;  // by hash, since only one decoding of a file is paid for
  for (const pictures::File& file : measured.files) {
    const size_t place = measured.places[&file - measured.files.data()];
    if (const auto known = unreadable.find(file.hash_low); known != unreadable.end()) {
      damaged.emplace(place, known->second);
      continue;
    }
    supervisor::SharedPixels pixels = service.pixels.find(owner, file);
    if (!pixels) {
      std::optional<Result<std::vector<uint8_t>>> decoded;
      const uint64_t bytes = cost_of_decoding(file).bytes;
      VARVE_TRY(work.expand("decoding a picture", bytes, [&](Budget& budget) {
        decoded.emplace(pictures::decode(file, *service.picture_scale, budget));
        return Status();
      }));
      if (!decoded->ok()) {
        damaged.emplace(place, decoded->error());
        unreadable.emplace(file.hash_low, decoded->error());
        continue;
      }
      VARVE_ASSIGN(pixels, service.pixels.add(owner, file, **std::move(decoded)));
    }
    all.push_back(std::move(pixels));
  }
  return all;
}

}  // namespace varve::api
