// Makes the page match a fresh copy of itself, and leaves alone what the reader is using.

// The browser or the script sets these, and the server knows nothing of them.
const OWN_ATTRIBUTES = new Set(["open", "style", "data-lit", "data-copied"]);

function keyOf(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName;
  return `${node.nodeName} ${node.id || node.dataset.key || node.classList[0]}`;
}

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true);
}

function isInUse(node) {
  return node.contains(document.activeElement) || isSelected(node);
}

// `pointed` is the element under the pointer. With `isAsked`, the reader wants another view.
export function patch(old, fresh, { pointed, isAsked }) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data && (isAsked || !isSelected(old))) old.data = fresh.data;
    return;
  }
  if (old.isEqualNode(fresh) && !isAsked) return;
  if (old.matches("input, select") && old === document.activeElement) return;
  const isLog = old.hasAttribute("data-log");
  if (isLog && (isSelected(old) || !isAtItsEnd(old))) return;

  const value = fresh.value;
  patchAttributes(old, fresh);
  patchChildren(old, fresh, { pointed, isAsked });
  if (isAsked && old.matches("input, select")) old.value = value;
  if (isLog) old.scrollTop = old.scrollHeight;
}

function isAtItsEnd(box) {
  return box.scrollHeight - box.scrollTop - box.clientHeight < 4;
}

function patchAttributes(old, fresh) {
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !OWN_ATTRIBUTES.has(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
}

function patchChildren(old, fresh, reader) {
  const isList = old.hasAttribute("data-rows");
  const childrenOf = (parent) => [...(isList ? parent.children : parent.childNodes)];
  const before = childrenOf(old);
  const unmatched = Map.groupBy(before, keyOf);
  let wanted = childrenOf(fresh).map((child) => {
    const match = unmatched.get(keyOf(child))?.shift();
    if (match) patch(match, child, reader);
    return match ?? child;
  });
  if (isList && !reader.isAsked) wanted = withRowsHeld(old, before, wanted, reader.pointed);
  arrange(old, wanted);
}

// The row in use and those above it keep their places, and all else goes below them.
function withRowsHeld(list, before, wanted, pointed) {
  const last = before.findLastIndex((row) => row.contains(pointed) || isInUse(row));
  const held = before.slice(0, last + 1);
  for (const row of held) row.toggleAttribute("data-gone", !wanted.includes(row));
  list.toggleAttribute("data-held", held.some((row, index) => row !== wanted[index]));
  return [...held, ...wanted.filter((row) => !held.includes(row))];
}

// A node that is moved loses the focus and its selection, so others move around it.
function arrange(parent, wanted) {
  const kept = new Set(wanted);
  for (const child of [...parent.childNodes]) if (!kept.has(child)) child.remove();
  let next = parent.firstChild;
  for (const child of wanted) {
    const stays = child === next || (child.parentNode === parent && isInUse(child));
    if (stays) next = child.nextSibling;
    else parent.insertBefore(child, next);
  }
}
