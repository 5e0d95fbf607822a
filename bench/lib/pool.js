/** Calls `work` with each number below `count`, at most `width` at once. Gives the results in that order. */
export async function inPool(count, width, work) {
  const results = [];
  let next = 0;
  async function lane() {
    for (let index = next++; index < count; index = next++) results[index] = await work(index);
  }
  await Promise.all(Array.from({ length: width }, lane));
  return results;
}
