"""Networks from and to other libraries, none of which encogpy needs."""
