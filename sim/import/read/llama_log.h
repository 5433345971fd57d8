// The log of llama.cpp's server, and that of Ollama, which runs that server and passes its lines
// on.
#pragma once

#include <deque>
#include <map>

#include "sim/import/read/evidence.h"
#include "sim/import/read/pattern.h"

namespace varve::importer {

class LlamaLog {
 public:
  LlamaLog(Patterns& patterns, Evidence& evidence) : patterns_(patterns), evidence_(evidence) {}

  // False if the line is none of these logs'.
  bool read(std::string_view line);
  size_t size() const { return tasks_.size(); }
  // Once, after the last line.
  std::vector<Entry> finish();

  std::map<std::string, std::string> flags;  // varve's, for what its lines state

 private:
  // Versions differ in which lines a request has, and in their order.
  struct Task {
    Entry entry{.request = Request()};
    Count evaluated;  // tokens of the prompt that were not reused
    Count held;       // by its slot at the end
    bool is_running = true;
  };

  bool read_slot(std::string_view line);
  void read_progress(std::string_view text, Task& task);
  bool read_timing(std::string_view text, Task& task);
  bool read_server(std::string_view line);
  bool read_ollama(std::string_view line);
  bool read_access(std::string_view line);
  bool read_death(std::string_view line);

  Task& task_of(int64_t id);
  Task& begin_task();
  void add_death(const Failure& failure);
  void note_start();

  Patterns& patterns_;
  Evidence& evidence_;
  std::deque<Task> tasks_;
  std::map<int64_t, Task*> by_id_;  // of the present process
  std::vector<Task*> running_;
  std::deque<Task*> unanswered_;  // that have no line in Ollama's access log yet
  Task* last_ = nullptr;
  Task* dead_ = nullptr;  // has the failure from which the process is not yet back
  bool is_this_log_ = false;
};

}  // namespace varve::importer
