"""Tables, figures and the HTML pages that hold them."""
