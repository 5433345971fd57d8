#include "server/api/pictures.h"

#include <utility>

#include "server/api/request.h"
#include "server/api/turn.h"

namespace varve::api {
namespace {

// One can take some 400 MB.
constexpr int32_t kPicturesDecodedAtOnce = 4;
// With Qwen's encoders, that is OpenAI's 512 x 512 pixels.
constexpr int32_t kLowDetailTokens = 256;

// The user's last message, unless it only carries what a tool has read, as some agents' do.
bool is_fresh(const chat::Message& message, const std::vector<chat::Message>& messages) {
  const bool follows_tool = messages.size() > 1 && messages.end()[-2].role == chat::Role::tool;
  return &message == &messages.back() && message.role == chat::Role::user && !follows_tool;
}

class PictureMeasurer {
 public:
  PictureMeasurer(size_t count, std::optional<pictures::Scale> scale,
                  const DamagedPictures& damaged)
      : count_(count), scale_(scale), damaged_(damaged) {}

  Status measure(chat::Message& message, bool refuses) {
    const bool is_seen =
        scale_ && (message.role == chat::Role::user || message.role == chat::Role::tool);
    const std::string text = std::exchange(message.text, {});
    size_t done = 0;
    const auto keep_up_to = [&](size_t end) {
      if (end > done) append_part(message, std::string_view(text).substr(done, end - done));
      done = end;
    };
    for (chat::Picture& picture : std::exchange(message.pictures, {})) {
      keep_up_to(picture.offset);
      const size_t place = next_++;
      if (!is_seen) {
        append_part(message, "[a picture, which this model cannot see]");
        continue;
      }
      Result<pictures::File> file =
          read(place, std::exchange(picture.url, {}), picture.has_low_detail);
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
  Result<pictures::File> read(size_t place, const std::string& url, bool has_low_detail) const {
    if (count_ - place > kMaxPictures) {
      return make_error(ErrorCode::invalid_input, "is the oldest of more than {} pictures",
                        kMaxPictures);
    }
    if (const auto found = damaged_.find(place); found != damaged_.end()) return found->second;
    if (!has_low_detail) return pictures::read_data_url(url, *scale_);
    const pictures::Scale low{scale_->token_side, std::min(scale_->most_tokens, kLowDetailTokens)};
    VARVE_ASSIGN(pictures::File file, pictures::read_data_url(url, low));
    file.hash_low = ~file.hash_low;  // caches must not take it for the picture in full detail
    return file;
  }

  size_t count_;
  std::optional<pictures::Scale> scale_;
  const DamagedPictures& damaged_;
  size_t next_ = 0;
  MeasuredPictures measured_;
};

}  // namespace

Result<MeasuredPictures> measure_pictures(std::vector<chat::Message>& messages,
                                          std::optional<pictures::Scale> scale,
                                          const DamagedPictures& damaged) {
  size_t count = 0;
  for (const chat::Message& message : messages) count += message.pictures.size();
  PictureMeasurer measurer(count, scale, damaged);
  for (chat::Message& message : messages) {
    if (!message.pictures.empty())
      VARVE_TRY(measurer.measure(message, is_fresh(message, messages)));
  }
  return measurer.take();
}

Result<std::vector<supervisor::SharedPixels>> load_pixels(Service& service,
                                                          http::Exchange& exchange,
                                                          const std::string& owner,
                                                          const MeasuredPictures& measured,
                                                          DamagedPictures& damaged) {
  std::vector<supervisor::SharedPixels> all;
  for (const pictures::File& file : measured.files) {
    supervisor::SharedPixels pixels = service.pixels.find(owner, file);
    if (!pixels) {
      while (true) {
        if (exchange.client_gone()) return Error{ErrorCode::closed, "the client has gone"};
        if (service.decoding_pictures < kPicturesDecodedAtOnce) break;
        service.runtime.sleep(service.runtime.within(5ms, "other pictures to be decoded"));
      }
      const Turn turn(service.decoding_pictures);
      std::optional<Result<std::vector<uint8_t>>> decoded;
      service.runtime.offload("decoding a picture", [&] {
        decoded.emplace(pictures::decode(file, *service.picture_scale));
      });
      if (decoded->is(ErrorCode::out_of_memory)) return decoded->error();
      if (!decoded->ok()) {
        damaged.emplace(measured.places[&file - measured.files.data()], decoded->error());
        continue;
      }
      VARVE_ASSIGN(pixels, service.pixels.add(owner, file, **std::move(decoded)));
    }
    all.push_back(std::move(pixels));
  }
  return all;
}

}  // namespace varve::api
