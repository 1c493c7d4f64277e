// Makes elements. Text from a target only ever becomes a text node.

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

export function button(label, onClick) {
  const made = element('button', '', label);
  made.addEventListener('click', onClick);
  return made;
}

export function colourKey(label, colour) {
  const key = element('span', 'key', label);
  key.style.borderColor = colour;
  return key;
}

export const styleValue = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();

// Returns a function that calls `make` only when its arguments are not those of the last time.
export function remembered(make) {
  let lastKey;
  let result;
  return (...values) => {
    const key = JSON.stringify(values);
    if (key !== lastKey) result = make(...values);
    lastKey = key;
    return result;
  };
}
