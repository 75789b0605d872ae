// Random operations on the standard containers, with everything that `new` makes in the mapping.
// Each container is checked against a model on the stack.

#include <algorithm>
#include <array>
#include <bitset>
#include <charconv>
#include <list>
#include <memory>
#include <set>
#include <sstream>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "mapping.h"

namespace {

char* start;
std::size_t used;

unsigned below(unsigned limit) {
  static unsigned state = 1;
  state = state * 1664525 + 1013904223;
  return (state >> 16) % limit;
}

#ifdef __GLIBCXX__
// The number of black nodes on each path down from `node`.
int black_height(const std::_Rb_tree_node_base* node) {
  if (node == nullptr) {
    return 0;
  }
  const bool is_black = node->_M_color == std::_S_black;
  for (const auto* child : {node->_M_left, node->_M_right}) {
    REQUIRE(child == nullptr || child->_M_parent == node);
    REQUIRE(child == nullptr || is_black || child->_M_color == std::_S_black);
  }
  const int height = black_height(node->_M_left);
  REQUIRE(height == black_height(node->_M_right));
  return height + is_black;
}

// The runtime balances libstdc++'s trees in its stead. libc++ does that in its headers.
void check_balance(const std::set<unsigned>& set) {
  const auto* header = set.end()._M_node;
  REQUIRE(set.empty() || header->_M_parent->_M_parent == header);
  REQUIRE(set.empty() || header->_M_parent->_M_color == std::_S_black);
  black_height(header->_M_parent);
}
#else
void check_balance(const std::set<unsigned>& /*set*/) {}
#endif

void check_tree(const std::set<unsigned>& set, const std::bitset<200>& model) {
  check_balance(set);
  auto next = set.begin();
  for (unsigned key = 0; key < model.size(); ++key) {
    REQUIRE(!model[key] || *next++ == key);
  }
  REQUIRE(next == set.end());
  REQUIRE(std::size_t(std::distance(set.rbegin(), set.rend())) == model.count());
}

void sets() {
  auto& tree = *new std::set<unsigned>;
  auto& table = *new std::unordered_set<unsigned>;
  std::bitset<200> model;
  const auto toggle = [&](unsigned key) {
    if (model.flip(key)[key]) {
      REQUIRE(tree.insert(key).second && table.insert(key).second);
    } else {
      REQUIRE(tree.erase(key) == 1 && table.erase(key) == 1);
    }
    check_tree(tree, model);
    commit(start);
  };
  // Few keys make the tree empty again and again, and many make it deep.
  for (const unsigned keys : {3, 8, 200}) {
    for (unsigned step = 0; step < 100 + 5 * keys; ++step) {
      toggle(below(keys));
    }
  }
  while (!tree.empty()) {
    toggle(*std::next(tree.begin(), below(tree.size())));
  }
}

void expect(const std::list<char>& list, std::string_view model) {
  REQUIRE(std::equal(list.begin(), list.end(), model.begin(), model.end()));
  REQUIRE(std::equal(list.rbegin(), list.rend(), model.rbegin(), model.rend()));
  commit(start);
}

void lists() {
  auto& one = *new std::list<char>;
  auto& other = *new std::list<char>;
  one.swap(other);
  expect(one, "");
  one = {'d', 'a', 'c', 'b'};
  expect(one, "dacb");
  one.reverse();
  expect(one, "bcad");
  one.swap(other);
  expect(one, "");
  expect(other, "bcad");
  one.splice(one.end(), other, std::next(other.begin()), std::prev(other.end()));
  expect(one, "ca");
  expect(other, "bd");
  one.swap(other);
  expect(one, "bd");
  other.sort();
  one.merge(other);
  expect(one, "abcd");
  one.splice(one.begin(), one, std::prev(one.end()));
  one.remove('b');
  expect(one, "dac");
}

void change(std::string& text, std::string& other) {
  const std::size_t at = below(text.size() + 1);
  const char letter = char('a' + below(26));
  const std::array<char, 40> letters = {letter, letter, letter};
  // clang-format off
  switch (below(20)) {
    case 0: text.append(letters.data(), below(40)); break;
    case 1: text += letter; break;
    case 2: text += other.substr(0, 30); break;
    case 3: text.insert(at, below(30), letter); break;
    case 4: text.replace(at, below(9), letters.data()); break;
    case 5: text.erase(at, below(40)); break;
    case 6: text.resize(below(30), letter); break;
    case 7: text.reserve(below(200)); break;
    case 8: text.shrink_to_fit(); break;
    case 9: text.swap(other); break;
    case 10: text = other; break;
    case 11: text = std::exchange(other, letters.data()); break;
    case 12: text = std::string(letters.begin(), letters.begin() + below(40)); break;
    case 13: other.copy(text.data(), other.size() < text.size() ? text.npos : text.size()); break;
    case 14: text.append(letters.begin(), letters.begin() + below(40)); break;
    case 15: text.assign(below(60), letter); break;
    case 16: text.insert(text.begin() + at, letter); break;
    case 17: text.replace(at, below(30), other); break;
    case 18: *new std::size_t = text.find(letter) + text.rfind(other) + text.compare(other); break;
    default: text.clear();
  }
  // clang-format on
}

void strings() {
  std::string& in_file = *new std::string("short");
  std::string on_stack;
  for (int step = 0; step < 600; ++step) {
    below(2) ? change(in_file, on_stack) : change(on_stack, in_file);
    commit(start);
  }
}

void algorithms() {
  auto& numbers = *new std::vector<int>(300);
  std::generate(numbers.begin(), numbers.end(), [] { return below(1000); });
  commit(start);
  std::sort(numbers.begin() + 10, numbers.end() - 10);
  commit(start);

  auto& owner = *new auto(std::make_shared<int>(1));
  auto& watcher = *new std::weak_ptr<int>(owner);
  commit(start);
  auto& second_owner = *new auto(watcher.lock());
  commit(start);
  watcher.reset();
  commit(start);
  owner = second_owner = nullptr;
  commit(start);
}

// The stream is not in the file, and has room already.
void printing(std::ostream& output) {
  const std::string& text = *new std::string(40, 'x');
  output << text << text.c_str();
  output.write(text.data(), 3);
  commit(start);
}

void conversions(std::istream& input) {
  char* text = new char[64];
  std::to_chars(text, text + 32, 0.125);
#ifdef __GLIBCXX__  // libc++ 19 reads only integers.
  std::from_chars(text, text + 5, *new double);
#endif
  new std::string("number " + *new std::string(std::to_string(below(1000))));
  input.read(text + 32, 4);
  std::getline(input, *new std::string);
  commit(start);
}

// It has no handler of its own.
[[gnu::noinline]] void read_line(std::istream& input, std::string& line) {
  std::getline(input, line);
}

void last_line(std::istream& input) {
  std::string& line = *new std::string;
  commit(start);
  input.exceptions(std::ios::eofbit);
  // The library fills the exception's message unseen, so that must not be in the file.
  char* const file = std::exchange(start, nullptr);
  try {
    read_line(input, line);
  } catch (const std::ios::failure&) {
    commit(file);
  }
  start = file;
  REQUIRE(line == "unended");
}

}  // namespace

void* operator new(std::size_t size) {
  if (start == nullptr) {
    return malloc(size);
  }
  REQUIRE(used + size <= file_size);
  return start + std::exchange(used, used + (size + 15) / 16 * 16);
}

void operator delete(void*) noexcept {}
void operator delete(void*, std::size_t) noexcept {}

int main(int, char** argv) {
  std::istringstream input("readand a line that is too long to stay inside its string\nunended");
  std::ostringstream output(std::string(200, ' '));
  start = map_file(argv[1]);
  sets();
  lists();
  strings();
  algorithms();
  printing(output);
  conversions(input);
  last_line(input);
  commit_and_crash(start);
}
