// Hands the summary's order on to the other pages of its batch, so that every way back keeps it.
function handOnOrder() {
  if (!location.hash.startsWith("#sort-")) return;
  for (const link of document.links) if (link.pathname.endsWith(".html")) link.hash = location.hash;
}
addEventListener("hashchange", handOnOrder);
handOnOrder();
