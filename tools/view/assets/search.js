// Finding nodes by their names in the model, their operations and their values.

/**
 * The nodes that match, best first, each with the name that matched. `removed` has a stand-in for
 * each node of the model that a pass has removed.
 */
function search(query, nodes, removed) {
  const wanted = query.toLowerCase();
  const found = [];
  for (const node of [...nodes.filter((each) => each.parent), ...removed]) {
    const own = [...(node.sources ?? []), ...(node.values ?? []), node.label];
    const constants = node.constants ?? [];
    const texts = [...own, ...constants, ...(node.kind !== "group" && node.text ? [node.text] : [])];
    const matching = texts.filter((text) => text.toLowerCase().includes(wanted));
    if (!matching.length) continue;
    const exact = matching.find((text) => text.toLowerCase() === wanted);
    const name = matching.includes(query) ? query : (exact ?? matching[0]);
    const rank = [
      !exact,
      name !== query,
      !own.includes(name),
      node.kind === "removed",
      node.root?.label !== "@main",
      !(node.group ?? node).calls?.length,
      significance(node.label),
    ];
    const isSource = node.sources?.includes(name) || constants.includes(name);
    found.push({ node, name: isSource ? name : node.source, rank });
  }
  const byRank = (a, b) => a.rank.map((part, n) => part - b.rank[n]).find(Boolean) ?? 0;
  return new Map(found.sort(byRank).map(({ node, name }) => [node, name]));
}
