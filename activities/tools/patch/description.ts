export const description = `Adds, edits, moves and deletes files. The input is one patch, for example:

*** Begin Patch
*** Add File: notes/todo.txt
+Every line of a new file starts with a plus sign.
*** Update File: src/cart.py
@@ def total(items):
     prices = [item.price for item in items]
-    return max(prices)
+    return sum(prices)
*** Update File: old-name.txt
*** Move to: new-name.txt
*** Delete File: unused.txt
*** End Patch

- Paths are relative to the working folder. Missing folders are created.
- An update is a list of chunks in the file's order, each opened by "@@". In a chunk, a line starts with a space \
(context, kept), "-" (removed) or "+" (added). There are no line numbers.
- A chunk applies at the first place where it fits, so give about three lines of context on each side. Where that is \
not unique, put a whole earlier line of the file, such as the function's header, after "@@ ". Several "@@" lines in a \
row narrow it further.
- A chunk of only "+" lines goes right after its "@@" line, or without one at the end of the file. "*** End of File" \
after a chunk ties it to the end.
- "*** Move to:" comes right after "*** Update File:", and chunks may follow it.
- Adding or moving onto an existing file is refused. To replace a file, delete it and add it in the same patch.
- Line endings and modes are kept for you. If any part does not fit, no file is changed.`;
