// Shows the timeline and the diff of client/report/. This is the only place where the console parses HTML, and it takes
// only templates, which escape whatever is put into them.

import { html } from 'hono/html';
import { useLayoutEffect, useRef } from 'preact/hooks';
import type { Markup } from '../../client/report/markup.ts';

/** Changes only what differs, so that a live turn keeps the reader's focus, selection and unfolded rows. */
function update(parent: Node, wanted: Node): void {
  const children = [...wanted.childNodes];
  const olds = [...parent.childNodes];
  for (const extra of olds.slice(children.length)) extra.remove();
  children.forEach((child, index) => {
    const old = olds[index];
    if (!old) parent.appendChild(child);
    else if (old.nodeName !== child.nodeName) old.replaceWith(child);
    else if (old instanceof Element && child instanceof Element) {
      for (const name of new Set([...old.getAttributeNames(), ...child.getAttributeNames()])) {
        const value = child.getAttribute(name);
        if (name === 'open' || value === old.getAttribute(name)) continue;
        if (value === null) old.removeAttribute(name);
        else old.setAttribute(name, value);
      }
      update(old, child);
    } else if (old.nodeValue !== child.nodeValue) old.nodeValue = child.nodeValue;
  });
}

export function SharedMarkup({ markup, class: className }: { markup: Markup | Markup[] | undefined; class?: string }) {
  const root = useRef<HTMLDivElement>(null);
  // The template's type allows a promise only because one may be put into it, and none is.
  const text = (html`${markup}` as string).toString();
  useLayoutEffect(() => {
    const template = document.createElement('template');
    template.innerHTML = text;
    if (root.current) update(root.current, template.content);
  }, [text]);
  return <div ref={root} class={className} />;
}
