#include "faults/wrappers.h"

namespace varve::faults {
namespace {

class FaultyFile final : public File {
 public:
  FaultyFile(const Site& site, std::unique_ptr<File> inner)
      : site_(site), inner_(std::move(inner)) {}

  const std::string& path() const noexcept override { return inner_->path(); }
  Result<uint64_t> size() override { return inner_->size(); }
  Result<FileStamp> stamp() override { return inner_->stamp(); }
  uint64_t skip_hole(uint64_t offset) override { return inner_->skip_hole(offset); }

  Status read_at(uint64_t offset, std::span<std::byte> into) override {
    access();
    if (const Fault* fault = site_.injector.fires(Kind::disk_read_error)) {
      return injected(ErrorCode::io, *fault, path() + ": input/output error");
    }
    VARVE_TRY(inner_->read_at(offset, into));
    if (!path().ends_with(".kv") || into.empty()) return {};
    if (site_.injector.fires(Kind::cache_file_damaged) != nullptr) {
      into[into.size() / 128] ^= std::byte{0x10};
    }
    // The bytes are in memory that outlives the engine, and it has not yet said whose they are.
    site_.at_noexcept_call({.stage = "fetch"});
    return {};
  }

  Status write_at(uint64_t offset, std::span<const std::byte> bytes) override {
    access();
    if (const Fault* fault = site_.injector.holds(Kind::disk_full)) {
      return injected(ErrorCode::disk_full, *fault, path() + ": the disk is full");
    }
    if (const Fault* fault = site_.injector.fires(Kind::torn_write)) {
      VARVE_TRY(inner_->write_at(offset, bytes.first(bytes.size() / 2)));
      return injected(ErrorCode::io, *fault, path() + ": input/output error");
    }
    return inner_->write_at(offset, bytes);
  }

  Status resize(uint64_t size) override {
    access();
    return inner_->resize(size);
  }
  Status sync() override {
    access();
    return inner_->sync();
  }
  void read_ahead(uint64_t offset, uint64_t bytes) override { inner_->read_ahead(offset, bytes); }
  void drop_from_cache(uint64_t offset, uint64_t bytes) override {
    inner_->drop_from_cache(offset, bytes);
  }
  Status lock() override { return inner_->lock(); }
  Result<std::unique_ptr<Mapping>> map() override {
    access();
    return inner_->map();
  }

 private:
  // The server's tasks must not switch in a file call, so only the engine's disk is slow.
  void access() {
    site_.at_call();
    if (site_.role != Role::engine) return;
    if (const Fault* slow = site_.injector.holds(Kind::disk_slow)) site_.delay(*slow);
  }

  const Site& site_;
  std::unique_ptr<File> inner_;
};

class FaultyFileSystem final : public FileSystem {
 public:
  FaultyFileSystem(const Site& site, FileSystem& inner) : site_(site), inner_(inner) {}

  Result<std::unique_ptr<File>> open(const std::string& path, OpenMode mode) override {
    site_.at_call();
    VARVE_ASSIGN(auto file, inner_.open(path, mode));
    return std::make_unique<FaultyFile>(site_, std::move(file));
  }
  Result<FileInfo> info(const std::string& path) override { return inner_.info(path); }
  Result<std::vector<FileInfo>> list(const std::string& directory) override {
    return inner_.list(directory);
  }
  Status make_directories(const std::string& path) override {
    return inner_.make_directories(path);
  }
  Status rename(const std::string& from, const std::string& to) override {
    site_.at_call();
    return inner_.rename(from, to);
  }
  Status remove(const std::string& path) override {
    site_.at_call();
    return inner_.remove(path);
  }
  Result<uint64_t> free_bytes(const std::string& path) override {
    if (site_.injector.holds(Kind::disk_full) != nullptr) return uint64_t{0};
    return inner_.free_bytes(path);
  }
  void observe(std::function<void()> observer) override { inner_.observe(std::move(observer)); }

 private:
  const Site& site_;
  FileSystem& inner_;
};

}  // namespace

std::unique_ptr<FileSystem> wrap_files(const Site& site, FileSystem& files) {
  return std::make_unique<FaultyFileSystem>(site, files);
}

}  // namespace varve::faults
