/** Inside EMQX's dashboard, a page takes the dashboard's theme rather than the system's. */
export function followDashboardTheme() {
  const dashboard = frameElement?.ownerDocument.documentElement;
  if (!dashboard) return;
  const follow = () => {
    document.documentElement.style.colorScheme = dashboard.dataset.theme ?? "";
  };
  new MutationObserver(follow).observe(dashboard, { attributeFilter: ["data-theme"] });
  follow();
}
