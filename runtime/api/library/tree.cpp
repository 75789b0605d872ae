// The operations on the red-black tree of std::map and std::set that libstdc++ compiles, with their
// stores marked. The pass sends instrumented code here (pass/Redirect.cpp).

#include <array>

#include "api/library/assign.h"

namespace snapshot::library {

enum class Color : unsigned { red, black };

// std::_Rb_tree_node_base. A tree has one more of these as its header, whose parent is the root and
// whose children are the first and the last node. The root's parent is the header.
struct TreeNode {
  Color color;
  TreeNode* parent;
  std::array<TreeNode*, 2> child;
};

namespace {

using Side = bool;
constexpr Side left = false;
constexpr Side right = true;

bool is_red(const TreeNode* node) { return node != nullptr && node->color == Color::red; }

void paint(TreeNode* node, Color color) {
  if (node->color != color) {
    assign(node->color, color);
  }
}

Side side_of(const TreeNode* node) { return node->parent->child[right] == node; }

TreeNode* outermost(TreeNode* node, Side side) {
  while (node->child[side] != nullptr) {
    node = node->child[side];
  }
  return node;
}

void attach(TreeNode* parent, Side side, TreeNode* node) {
  assign(parent->child[side], node);
  if (node != nullptr) {
    assign(node->parent, parent);
  }
}

class Tree {
 public:
  explicit Tree(TreeNode* header) : header_(header) {}

  void insert(TreeNode* node, TreeNode* parent, Side side) {
    assign(*node, {.color = Color::red, .parent = parent, .child = {}});
    if (parent == header_) {
      assign(header_->parent, node);
      assign(header_->child, {node, node});
    } else {
      assign(parent->child[side], node);
      if (header_->child[side] == parent) {
        assign(header_->child[side], node);
      }
    }
    separate_reds(node);
  }

  void erase(TreeNode* node) {
    step_ends_inward(node);
    // The tree loses a position that has at most one child: the node's, or its successor's.
    const bool is_full = node->child[left] != nullptr && node->child[right] != nullptr;
    TreeNode* moved = is_full ? outermost(node->child[right], left) : node;
    TreeNode* parent = moved->parent;
    TreeNode* orphan = moved->child[moved->child[left] == nullptr];
    const Side side = side_of(moved);
    const Color lost = moved->color;
    replace(moved, orphan);
    if (moved != node) {
      replace(node, moved);
      attach(moved, left, node->child[left]);
      attach(moved, right, node->child[right]);
      paint(moved, node->color);
    }
    if (orphan != nullptr) {
      paint(orphan, Color::black);  // An only child is red, and its parent was black.
    } else if (lost == Color::black) {
      restore_black_height(parent == node ? moved : parent, side);
    }
  }

 private:
  TreeNode* root() const { return header_->parent; }

  // Hangs `heir`, which may be null, where `node` hangs.
  void replace(TreeNode* node, TreeNode* heir) {
    if (node != root()) {
      attach(node->parent, side_of(node), heir);
      return;
    }
    assign(header_->parent, heir);
    if (heir != nullptr) {
      assign(heir->parent, header_);
    }
  }

  // Moves `node` down to `side`, and its child on the other side up.
  void rotate(TreeNode* node, Side side) {
    TreeNode* risen = node->child[!side];
    replace(node, risen);
    attach(node, !side, risen->child[side]);
    attach(risen, side, node);
  }

  // Keeps the header from naming `node` as the first or the last.
  void step_ends_inward(const TreeNode* node) {
    for (const Side side : {left, right}) {
      if (header_->child[side] == node) {
        TreeNode* inner = node->child[!side];
        assign(header_->child[side], inner != nullptr ? outermost(inner, side) : node->parent);
      }
    }
  }

  // `node` is red, and so its parent may not stay so.
  void separate_reds(TreeNode* node) {
    while (node != root() && is_red(node->parent)) {
      TreeNode* parent = node->parent;
      TreeNode* grandparent = parent->parent;
      const Side side = side_of(parent);
      paint(grandparent, Color::red);
      if (TreeNode* uncle = grandparent->child[!side]; is_red(uncle)) {
        paint(parent, Color::black);
        paint(uncle, Color::black);
        node = grandparent;
        continue;
      }
      if (side_of(node) != side) {
        rotate(parent, side);
        parent = node;
      }
      paint(parent, Color::black);
      rotate(grandparent, !side);
      return;
    }
    paint(root(), Color::black);
  }

  // The paths through `side` of `parent` have one black node too few.
  void restore_black_height(TreeNode* parent, Side side) {
    while (parent != header_) {
      if (is_red(parent->child[!side])) {
        paint(parent->child[!side], Color::black);
        paint(parent, Color::red);
        rotate(parent, side);
      }
      TreeNode* sibling = parent->child[!side];
      if (is_red(sibling->child[left]) || is_red(sibling->child[right])) {
        borrow_from_sibling(parent, side);
        return;
      }
      paint(sibling, Color::red);
      if (is_red(parent)) {
        paint(parent, Color::black);
        return;
      }
      side = side_of(parent);
      parent = parent->parent;
    }
  }

  // The child of `parent` opposite `side` is black, and has a red child.
  void borrow_from_sibling(TreeNode* parent, Side side) {
    if (!is_red(parent->child[!side]->child[!side])) {
      rotate(parent->child[!side], !side);
    }
    TreeNode* sibling = parent->child[!side];
    paint(sibling, parent->color);
    paint(sibling->child[!side], Color::black);
    paint(parent, Color::black);
    rotate(parent, side);
  }

  TreeNode* header_;
};

}  // namespace

extern "C" {

void __snapshot_tree_insert(bool on_the_left, TreeNode* node, TreeNode* parent,
                            TreeNode* header) noexcept {
  Tree(header).insert(node, parent, on_the_left ? left : right);
}

TreeNode* __snapshot_tree_erase(TreeNode* node, TreeNode* header) noexcept {
  Tree(header).erase(node);
  return node;
}
}

}  // namespace snapshot::library
