// kyotocabinet hash|tree|dir|text FILE WORD...: opens a database, does what the words say, and
// closes it. It is compiled against both the port and stock.

#include <kcdirdb.h>
#include <kchashdb.h>
#include <kctextdb.h>

#include <csignal>
#include <memory>
#include <thread>

#include "window.h"

namespace {

namespace kc = kyotocabinet;

constexpr long accounts = 100;

// A global, as programs have it: its destructor closes it during exit.
std::unique_ptr<kc::BasicDB> db;

void check(bool succeeded) {
  if (!succeeded) {
    std::fprintf(stderr, "%s\n", db->error().message());
    std::_Exit(1);
  }
}

// Small nodes, a small cache and eager defragmentation make records move all the time.
std::unique_ptr<kc::BasicDB> make_database(std::string_view kind, long map_size) {
  const auto tuned = [&](auto database) {
    database->tune_buckets(101);
    database->tune_defrag(64);
    database->tune_map(map_size);
    return database;
  };
  if (kind == "hash") {
    return tuned(std::make_unique<kc::HashDB>());
  }
  if (kind == "tree") {
    auto tree = tuned(std::make_unique<kc::TreeDB>());
    tree->tune_page(512);
    tree->tune_page_cache(8 << 10);
    return tree;
  }
  if (kind == "dir") {
    return std::make_unique<kc::DirDB>();
  }
  return std::make_unique<kc::TextDB>();
}

long number_at(const std::string& key) {
  std::string value;
  check(db->get(key, &value) || db->error() == kc::BasicDB::Error::NOREC);
  return std::atol(value.c_str());
}

void deposit(long account, long amount, long step) {
  const std::string key = "account" + std::to_string(account % accounts);
  check(db->set(key, std::to_string(number_at(key) + amount) + ":" + value_of(step)));
}

// test_kyotocabinet.py has the model. A careless transfer commits half-way.
void transfer(long step, bool careless) {
  deposit(key_of(step), -step, step);
  if (careless) {
    check(db->end_transaction() && db->begin_transaction());
  }
  deposit(step, step, step);
  check(db->set("receipt" + std::to_string(step), value_of(step)));
  if (step > window_size) {
    check(db->remove("receipt" + std::to_string(step - window_size)));
  }
  check(db->set("step", std::to_string(step)));
}

[[noreturn]] void transfer_for_ever(bool hard, bool careless) {
  for (long step = number_at("step");;) {
    acknowledge(step++);
    if (step % 5 == 0) {
      check(db->begin_transaction(hard));
      check(step % 25 == 0 ? db->clear() : db->set("step", std::string(step % 9000, 'x')));
      deposit(step, 1, step);
      check(db->end_transaction(false));
    }
    check(db->begin_transaction(hard));
    transfer(step, careless);
    check(db->end_transaction());
    if (step % 31 == 0) {
      check(db->synchronize(hard));
    }
  }
}

// Adds a receipt at each step with no transaction, while a second thread changes other records.
[[noreturn]] void append_for_ever() {
  std::thread([] {
    for (long i = 0;; ++i) {
      check(db->set("noise" + std::to_string(i % 50), value_of(i)));
      db->remove("noise" + std::to_string(i * 7 % 50));
    }
  }).detach();
  for (long step = 0;; check(db->set("receipt" + std::to_string(step), value_of(step)))) {
    acknowledge(step++);
  }
}

// Prints whether the open had to repair anything, then each record, which must also be found by
// key.
void dump(bool has_keys) {
  std::map<std::string, std::string> status;
  check(db->status(&status));
  std::puts(status["reorganized"] == "1" ? "rebuilt"
            : status["recovered"] == "1" ? "wal"
                                         : "sound");
  const std::unique_ptr<kc::DB::Cursor> cursor(db->cursor());
  long count = 0;
  cursor->jump();
  for (std::string key, value, found; cursor->get(&key, &value, true); ++count) {
    check(!has_keys || (db->get(key, &found) && found == value));
    std::printf("%s %s\n", key.c_str(), value.c_str());
  }
  check(db->error() == kc::BasicDB::Error::NOREC);
  require(!has_keys || count == db->count(), "the count is wrong");
}

struct Overwriter : kc::DB::Visitor {
  explicit Overwriter(std::string_view value) : value(value) {}
  const char* visit_full(const char*, size_t, const char*, size_t, size_t* size) override {
    *size = value.size();
    return value.data();
  }
  std::string_view value;
};

void obey(const std::string& verb, const std::string& argument, bool has_keys) {
  const bool hard = argument == "hard";
  if (verb == "set") {
    check(db->set(argument.substr(0, argument.find('=')), argument.substr(argument.find('=') + 1)));
  } else if (verb == "remove") {
    check(db->remove(argument));
  } else if (verb == "overwrite-all") {
    Overwriter overwriter(argument);
    check(db->iterate(&overwriter));
  } else if (verb == "overwrite-first") {
    const std::unique_ptr<kc::DB::Cursor> cursor(db->cursor());
    check(cursor->jump() && cursor->set_value_str(argument));
  } else if (verb == "clear") {
    check(db->clear());
  } else if (verb == "begin") {
    check(db->begin_transaction(hard));
  } else if (verb == "commit" || verb == "abort") {
    check(db->end_transaction(verb == "commit"));
  } else if (verb == "sync") {
    check(db->synchronize(hard));
  } else if (verb == "copy") {
    check(db->copy(argument));
  } else if (verb == "transfers") {
    transfer_for_ever(hard, argument == "careless");
  } else if (verb == "appends") {
    append_for_ever();
  } else if (verb == "dump") {
    dump(has_keys);
  } else if (verb == "wait") {
    acknowledge(0);
    std::getchar();
  } else if (verb == "kill") {
    std::raise(SIGKILL);
  } else if (verb == "exit" || verb == "leak") {
    [[maybe_unused]] static kc::BasicDB* const never_closed =
        verb == "leak" ? db.release() : nullptr;
    std::exit(0);
  } else {
    require(false, verb.c_str());
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, unsigned> modes = {{"truncate", kc::BasicDB::OTRUNCATE},
                                                 {"autotran", kc::BasicDB::OAUTOTRAN},
                                                 {"autosync", kc::BasicDB::OAUTOSYNC},
                                                 {"nolock", kc::BasicDB::ONOLOCK}};
  unsigned mode = kc::BasicDB::OWRITER | kc::BasicDB::OCREATE;
  long map_size = -1;
  std::vector<std::pair<std::string, std::string>> script;
  for (int i = 3; i < argc; ++i) {
    const std::string word = argv[i];
    const std::string verb = word.substr(0, word.find(' '));
    const std::string argument = word.substr(std::min(word.size(), verb.size() + 1));
    if (verb == "reader") {
      mode = kc::BasicDB::OREADER;
    } else if (verb == "msiz") {
      map_size = std::stol(argument);
    } else if (modes.contains(verb)) {
      mode |= modes.at(verb);
    } else {
      script.emplace_back(verb, argument);
    }
  }

  const std::string_view kind = argv[1];
  db = make_database(kind, map_size);
  check(db->open(argv[2], mode));
  for (const auto& [verb, argument] : script) {
    obey(verb, argument, kind != "text");
  }
  check(db->close());
}
