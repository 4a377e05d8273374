"""What forecasts a `History`. `model.py` joins the parts, and none of them knows of tables or dates."""
