"""The dashboard: `streamlit run app.py`, or `cfsim app`."""

import streamlit as st

if __name__ == "__main__":
    from cfsim_app.jobs import unsubscribe_inactive_views
    from cfsim_app.shell import build_navigation

    build_navigation().run()
    unsubscribe_inactive_views()
else:
    from cfsim_app.server.launch import HOST_MIDDLEWARE, open_browser

    # `streamlit run` finds this assignment and serves it, which is the only way to pass it middleware.
    app = st.App(__file__, lifespan=open_browser, middleware=[HOST_MIDDLEWARE])
