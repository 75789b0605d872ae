// A libpmemobj transaction that saves each word. variant=publish uses the redo log of the action
// API instead, which suits only a program that never reads what it has set before it commits.
#include <algorithm>
#include <vector>

#include "harness/pool.h"
#include "updates/array.h"

namespace bench {
namespace {

class PmdkArray : public Array {
 public:
  PmdkArray(const Options& options, std::size_t words)
      : pool_(options.file()),
        words_(static_cast<std::uint64_t*>(pool_.root(words * sizeof(std::uint64_t)))),
        publishes_(options.text("variant") == "publish") {}

  void commit(std::span<const Update> updates) override {
    publishes_ ? publish(updates) : transact(updates);
  }

  void read(std::span<std::uint64_t> words) override {
    std::copy_n(words_, words.size(), words.begin());
  }

 private:
  void transact(std::span<const Update> updates) {
    pool_.begin();
    for (const Update& update : updates) {
      Pool::save(&words_[update.index], sizeof(std::uint64_t));
      words_[update.index] = update.value;
    }
    Pool::commit();
  }

  void publish(std::span<const Update> updates) {
    actions_.resize(updates.size());
    for (std::size_t n = 0; n < updates.size(); ++n) {
      pmemobj_set_value(pool_.get(), &actions_[n], &words_[updates[n].index], updates[n].value);
    }
    Pool::check_pmdk(pmemobj_publish(pool_.get(), actions_.data(), actions_.size()) == 0);
  }

  Pool pool_;
  std::uint64_t* words_;
  bool publishes_;
  std::vector<pobj_action> actions_;
};

}  // namespace

void create_array(const Options& options, std::size_t words) {
  Pool::create(options.file(), words * sizeof(std::uint64_t));
}

std::unique_ptr<Array> open_array(const Options& options, std::size_t words) {
  return std::make_unique<PmdkArray>(options, words);
}

}  // namespace bench
